//! Words an alert for its sink. The bodies have the shapes that Reloader's receivers expect.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Alert;
use crate::report::Subject;
use crate::report::background::Background;
use crate::report::courier::Message;
use crate::settings::AlertSink;
use crate::text;

/// Teams, the strictest sink, refuses a body of over 28 KB. Ours holds the detail twice, escaped.
const DETAIL_LIMIT: usize = 1024;

#[derive(Clone)]
pub(super) struct Style {
    pub sink: AlertSink,
    /// JSON in place of plain text, for the raw sink.
    pub structured: bool,
    /// The operator's own text. It alone is not escaped, so that it can mention a team.
    pub additional: String,
}

impl Style {
    pub fn sink_name(&self) -> &'static str {
        match self.sink {
            AlertSink::Raw => "raw",
            AlertSink::Slack => "slack",
            AlertSink::Teams => "teams",
            AlertSink::Gchat => "gchat",
        }
    }

    pub fn message(&self, alert: &Alert, background: &Background, now: Timestamp) -> Message {
        match self.sink {
            AlertSink::Slack => Message::json(&json!({"attachments": [{
                "color": color(alert),
                "author_name": "reroll",
                "text": self.text(alert, background),
                "mrkdwn_in": ["text"],
                // What a phone's notification shows.
                "fallback": self.text(alert, background),
            }]})),
            // A Teams workflow posts the card. Given `text` alone it answers 202 and posts nothing.
            AlertSink::Teams => Message::json(&json!({
                "type": "message",
                "text": self.text(alert, background),
                "attachments": [self.adaptive_card(alert, background)],
            })),
            AlertSink::Gchat => Message::json(&json!({"text": self.text(alert, background)})),
            AlertSink::Raw if self.structured => {
                Message::json(&self.fields(alert, background, now))
            }
            AlertSink::Raw => Message {
                content_type: "text/plain; charset=utf-8",
                body: self.text(alert, background).into(),
            },
        }
    }

    /// A `TextRun` is not read as Markdown, so it takes the plain text.
    fn adaptive_card(&self, alert: &Alert, background: &Background) -> Value {
        let plain = Self {
            sink: AlertSink::Raw,
            ..self.clone()
        };
        let run = json!({"type": "TextRun", "text": plain.text(alert, background)});
        json!({
            "contentType": "application/vnd.microsoft.card.adaptive",
            "content": {
                "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
                "type": "AdaptiveCard",
                "version": "1.2",
                "body": [{"type": "RichTextBlock", "inlines": [run]}],
            },
        })
    }

    fn text(&self, alert: &Alert, background: &Background) -> String {
        let workload =
            |subject: &Subject| self.object(&subject.name, &subject.kind, &subject.namespace);
        let (sentence, detail) = match alert {
            Alert::Reloaded { subject, source } => {
                let kind = source.kind.to_uppercase();
                let source = self.object(&source.name, &kind, &source.namespace);
                let workload = workload(subject);
                (
                    format!("{source} changed, so reroll reloaded {workload}"),
                    "",
                )
            }
            Alert::Outcome {
                subject,
                succeeded,
                detail,
            } => {
                let verb = if *succeeded { "succeeded" } else { "failed" };
                let workload = workload(subject);
                (format!("The rollout of {workload} {verb}"), detail.as_str())
            }
            Alert::Stale { subject, detail } => {
                let workload = workload(subject);
                (format!("{workload} needs a restart"), detail.as_str())
            }
            Alert::Undone { subject, detail } => {
                let workload = workload(subject);
                (
                    format!("The restart of {workload} was undone"),
                    detail.as_str(),
                )
            }
            Alert::Started { subject } => {
                let workload = workload(subject);
                (
                    format!("A change has started to roll out, first to {workload}"),
                    "",
                )
            }
            Alert::Ended { subject } => {
                let workload = workload(subject);
                (
                    format!("The rollout that began with {workload} has ended"),
                    "",
                )
            }
        };
        let mut text = match self.additional.as_str() {
            "" => sentence,
            additional => format!("{additional} : {sentence}"),
        };
        if !detail.is_empty() {
            text.push_str(": ");
            text.push_str(&self.escape(&text::truncate(detail, DETAIL_LIMIT)));
        }
        // The detail of a stale workload is its cause.
        let cause = background.cause(&alert.subject().namespace);
        let cause = cause.filter(|_| !matches!(alert, Alert::Stale { .. }));
        for sentence in cause.into_iter().chain(background.consequences()) {
            text.push_str(if text.ends_with('.') { " " } else { ". " });
            text.push_str(&self.escape(&sentence));
        }
        text
    }

    fn object(&self, name: &str, kind: &str, namespace: &str) -> String {
        let star = if self.sink == AlertSink::Raw { "" } else { "*" };
        let [name, kind, namespace] =
            [name, kind, namespace].map(|word| format!("{star}{}{star}", self.escape(word)));
        format!("{name} ({kind}) in namespace {namespace}")
    }

    /// Keeps text from the cluster from becoming a mention or a disguised link.
    fn escape(&self, words: &str) -> String {
        use AlertSink::{Gchat, Slack, Teams};
        let mut escaped = String::with_capacity(words.len());
        for character in text::printable(words).chars() {
            match (self.sink, character) {
                (Slack | Teams, '&') => escaped.push_str("&amp;"),
                (Slack | Teams, '<') => escaped.push_str("&lt;"),
                (Slack | Teams, '>') => escaped.push_str("&gt;"),
                (Teams, '\\' | '*' | '_' | '~' | '`' | '[' | ']') => {
                    escaped.extend(['\\', character]);
                }
                // Google Chat's text has no escapes, so look-alikes stand in.
                (Gchat, '<') => escaped.push('‹'),
                (Gchat, '>') => escaped.push('›'),
                _ => escaped.push(character),
            }
        }
        escaped
    }

    fn fields(&self, alert: &Alert, background: &Background, now: Timestamp) -> Value {
        let detailed = |detail| json!({"detail": text::truncate(detail, DETAIL_LIMIT)});
        let (event, subject, mut fields) = match alert {
            Alert::Reloaded { subject, source } => {
                let fields = json!({
                    "resourceKind": source.kind,
                    "resourceName": source.name,
                    "resourceNamespace": source.namespace,
                });
                ("reload", subject, fields)
            }
            Alert::Outcome {
                subject,
                succeeded: true,
                detail,
            } => ("rollout-succeeded", subject, detailed(detail)),
            Alert::Outcome {
                subject, detail, ..
            } => ("rollout-failed", subject, detailed(detail)),
            Alert::Stale { subject, detail } => ("stale", subject, detailed(detail)),
            Alert::Undone { subject, detail } => ("undone", subject, detailed(detail)),
            Alert::Started { subject } => ("change-started", subject, json!({})),
            Alert::Ended { subject } => ("change-ended", subject, json!({})),
        };
        for (name, value) in background.fields() {
            fields[name] = value;
        }
        fields["event"] = json!(event);
        fields["workloadKind"] = json!(subject.kind);
        fields["workloadName"] = json!(subject.name);
        fields["workloadNamespace"] = json!(subject.namespace);
        fields["timestamp"] = json!(format!("{now:.0}"));
        if !self.additional.is_empty() {
            fields["additional"] = json!(self.additional);
        }
        fields
    }
}

fn color(alert: &Alert) -> &'static str {
    match alert {
        Alert::Outcome {
            succeeded: false, ..
        } => "danger",
        Alert::Stale { .. } | Alert::Undone { .. } => "warning",
        Alert::Reloaded { .. }
        | Alert::Outcome { .. }
        | Alert::Started { .. }
        | Alert::Ended { .. } => "good",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::Change;
    use crate::fixtures::configmap;
    use crate::report::Changed;
    use crate::report::background::Aftermath;

    fn style(sink: AlertSink) -> Style {
        Style {
            sink,
            structured: false,
            additional: String::new(),
        }
    }

    fn reloaded() -> Alert {
        let source = Changed {
            kind: "ConfigMap",
            namespace: "shop".into(),
            name: "app".into(),
        };
        let subject = Subject::deployment("web");
        Alert::Reloaded { subject, source }
    }

    fn failed(detail: &str) -> Alert {
        Alert::Outcome {
            subject: Subject::deployment("web"),
            succeeded: false,
            detail: detail.into(),
        }
    }

    fn failure(manager: &str, key: &str) -> Background {
        let author = json!({"manager": manager, "at": "2026-03-01T09:00:00Z"});
        let change = Change {
            keys: vec![key.into()],
            author: serde_json::from_value(author).unwrap(),
            ..Change::of_unknown_keys(configmap("app"))
        };
        Background {
            aftermath: Some(Aftermath {
                pod: None,
                held: 1,
                undone: false,
                next_command: "reroll explain deployment/web -n shop".into(),
            }),
            ..Background::of(vec![change])
        }
    }

    #[test]
    fn a_managers_name_stays_text_in_every_sink() {
        let background = failure("<!here> [a](b)\n`c`", "mode");
        for (sink, escaped) in [
            (AlertSink::Slack, r"&lt;!here&gt; [a](b)\n'c'"),
            (AlertSink::Teams, r"&lt;!here&gt; \[a\](b)\\n'c'"),
            (AlertSink::Gchat, r"‹!here› [a](b)\n'c'"),
            (AlertSink::Raw, r"<!here> [a](b)\n'c'"),
        ] {
            let text = style(sink).text(&failed("why."), &background);
            let cause = format!("why. Cause: configmap/app changed (key mode) by \"{escaped}\" at");
            assert!(text.contains(&cause), "{text}");
        }
    }

    fn body(style: &Style, alert: &Alert) -> Value {
        let now = "2026-03-01T10:00:00.5Z".parse().unwrap();
        serde_json::from_slice(&style.message(alert, &Background::default(), now).body).unwrap()
    }

    #[test]
    fn the_operators_text_comes_first_and_may_mention_people() {
        let mut slack = style(AlertSink::Slack);
        slack.additional = "<!here> prod".into();
        assert_eq!(
            body(&slack, &reloaded())["attachments"][0]["text"],
            "<!here> prod : *app* (*CONFIGMAP*) in namespace *shop* changed, \
             so reroll reloaded *web* (*Deployment*) in namespace *shop*"
        );
    }

    #[test]
    fn text_from_the_cluster_stays_text() {
        let alert = failed("<!channel> <users/all> [a](b) & \"c\"");
        for (sink, escaped) in [
            (
                AlertSink::Slack,
                r#"&lt;!channel&gt; &lt;users/all&gt; [a](b) &amp; "c""#,
            ),
            (
                AlertSink::Teams,
                r#"&lt;!channel&gt; &lt;users/all&gt; \[a\](b) &amp; "c""#,
            ),
            (AlertSink::Gchat, r#"‹!channel› ‹users/all› [a](b) & "c""#),
            (AlertSink::Raw, r#"<!channel> <users/all> [a](b) & "c""#),
        ] {
            let text = style(sink).text(&alert, &Background::default());
            assert!(text.ends_with(&format!("failed: {escaped}")), "{text}");
        }
    }

    #[test]
    fn a_detail_is_cut_and_stays_on_one_line() {
        let text = style(AlertSink::Raw).text(&failed(&"é\n".repeat(9000)), &Background::default());
        assert!(text.len() < 4096 && !text.contains('\n'), "{text}");
    }

    #[test]
    fn the_detail_that_grows_most_when_escaped_still_fits_teams() {
        let alert = failed(&"\x1b".repeat(9000));
        let message = style(AlertSink::Teams).message(
            &alert,
            &failure(&"&".repeat(9000), &"<".repeat(9000)),
            Timestamp::UNIX_EPOCH,
        );
        assert!(message.body.len() < 28_000, "{}", message.body.len());
    }

    #[test]
    fn a_failure_is_red_in_slack_and_its_notification_says_why() {
        let body = body(&style(AlertSink::Slack), &failed("<!here>"));
        let attachment = &body["attachments"][0];
        assert_eq!(attachment["color"], "danger");
        let fallback = attachment["fallback"].as_str().unwrap();
        assert!(fallback.ends_with("failed: &lt;!here&gt;"), "{fallback}");
    }

    #[test]
    fn a_teams_workflow_gets_a_card_whose_text_is_not_markdown() {
        let body = body(&style(AlertSink::Teams), &failed("[a_b](c)"));
        assert_eq!(body["type"], "message");
        let card = &body["attachments"][0]["content"];
        assert_eq!(card["type"], "AdaptiveCard");
        let text = "The rollout of web (Deployment) in namespace shop failed: [a_b](c)";
        assert_eq!(
            card["body"],
            json!([{"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]}])
        );
    }

    #[test]
    fn structured_alerts_have_reloaders_fields() {
        let mut raw = style(AlertSink::Raw);
        raw.structured = true;
        let expected = json!({
            "event": "reload", "timestamp": "2026-03-01T10:00:00Z",
            "workloadKind": "Deployment", "workloadName": "web", "workloadNamespace": "shop",
            "resourceKind": "ConfigMap", "resourceName": "app", "resourceNamespace": "shop",
        });
        assert_eq!(body(&raw, &reloaded()), expected);
        assert_eq!(body(&raw, &failed("why"))["event"], "rollout-failed");
    }
}
