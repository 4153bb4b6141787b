//! Carries requests to the server and replies back, and does the damage that the rules ask for.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::stream;
use http::{Request, Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::broadcast;
use tokio::task::JoinSet;

use super::rules::{Call, Fault, Rules, Verb};

type Reply = Response<UnsyncBoxBody<Bytes, anyhow::Error>>;

/// Damage to whatever is open at this instant.
#[derive(Clone, PartialEq)]
pub enum Break {
    Cut,
    Silence,
    Expire(String),
}

pub struct Relay {
    upstream: kube::Client,
    pub(super) rules: Rules,
    breaks: broadcast::Sender<Break>,
    pub(super) clock_ahead: OnceLock<Duration>,
}

impl Relay {
    pub fn new(upstream: kube::Client) -> Self {
        Self {
            upstream,
            rules: Rules::default(),
            breaks: broadcast::Sender::new(256),
            clock_ahead: OnceLock::new(),
        }
    }

    pub fn announce(&self, damage: Break) {
        // With nothing open there is nothing to break.
        let _ = self.breaks.send(damage);
    }

    pub async fn listen(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let (socket, _) = listener.accept().await.expect("a connection");
            connections.spawn(Arc::clone(&self).serve(socket));
            while connections.try_join_next().is_some() {}
        }
    }

    async fn serve(self: Arc<Self>, socket: TcpStream) {
        let _ = socket.set_nodelay(true);
        let mut breaks = self.breaks.subscribe();
        // A request lives in a task of its own: as on a network, it outlives its sender.
        let service = service_fn(|request| {
            let answer = tokio::spawn(Arc::clone(&self).answer(request));
            async { answer.await? }
        });
        let connection = http1::Builder::new().serve_connection(TokioIo::new(socket), service);
        let mut connection = std::pin::pin!(connection);
        let mut silent = false;
        loop {
            tokio::select! {
                biased;
                damage = breaks.recv() => match damage {
                    Ok(Break::Silence) => silent = true,
                    Ok(Break::Expire(_)) => {}
                    Ok(Break::Cut) | Err(_) => return,
                },
                _ = &mut connection, if !silent => return,
            }
        }
    }

    /// An error closes the connection.
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply> {
        let (mut head, body) = request.into_parts();
        let call = Call::of(&head.method, &head.uri);
        for name in [header::HOST, header::ACCEPT_ENCODING] {
            head.headers.remove(name);
        }
        let request = Request::from_parts(head, Body::from(body.collect().await?.to_bytes()));
        let Some(rule) = self.rules.claim(&call) else {
            return self.forward(call, request).await;
        };

        if matches!(
            rule.fault,
            Fault::Refuse(_) | Fault::Drop | Fault::HoldRequest
        ) {
            rule.strike();
            match rule.fault {
                Fault::Refuse(code) => return Ok(refusal(code)),
                Fault::Drop => bail!("dropped"),
                _ => rule.lifted.cancelled().await,
            }
            return self.forward(call, request).await;
        }
        let reply = self.forward(call, request).await;
        rule.strike();
        match rule.fault {
            Fault::ReplaceReply(code) => return Ok(refusal(code)),
            Fault::LoseReply => bail!("lost"),
            _ => rule.lifted.cancelled().await,
        }
        reply
    }

    async fn forward(self: Arc<Self>, call: Call, request: Request<Body>) -> Result<Reply> {
        let breaks = self.breaks.subscribe();
        let (mut head, body) = self.upstream.send(request).await?.into_parts();
        if let Some(ahead) = self.clock_ahead.get() {
            let date = httpdate::fmt_http_date(SystemTime::now() + *ahead);
            head.headers.insert(header::DATE, date.try_into()?);
        }
        let flow = Flow {
            relay: self,
            call,
            body,
            breaks,
            between_lines: true,
        };
        let frames = stream::try_unfold(Some(flow), Flow::next);
        Ok(Response::from_parts(
            head,
            StreamBody::new(frames).boxed_unsync(),
        ))
    }
}

/// The body of a reply on its way to the client.
struct Flow {
    relay: Arc<Relay>,
    call: Call,
    body: Body,
    breaks: broadcast::Receiver<Break>,
    between_lines: bool,
}

impl Flow {
    async fn next(flow: Option<Self>) -> Result<Option<(Frame<Bytes>, Option<Self>)>> {
        let Some(mut flow) = flow else {
            return Ok(None);
        };
        let expiry = Break::Expire(flow.call.resource.clone());
        let expired = async { while flow.breaks.recv().await.ok().as_ref() != Some(&expiry) {} };
        let delivered = async {
            let frame = flow.body.frame().await.transpose();
            while let Some(lag) = flow.relay.rules.lagging(&flow.call) {
                lag.strike();
                lag.lifted.cancelled().await;
            }
            frame
        };
        let frame = tokio::select! {
            biased;
            () = expired, if flow.call.verb == Verb::Watch && flow.between_lines => {
                let event = json!({"type": "ERROR", "object": status(410)});
                return Ok(Some((Frame::data(format!("{event}\n").into()), None)));
            }
            frame = delivered => frame?,
        };
        Ok(frame.map(|frame| {
            flow.between_lines = frame.data_ref().is_some_and(|data| data.ends_with(b"\n"));
            (frame, Some(flow))
        }))
    }
}

fn status(code: u16) -> Value {
    let reason = match code {
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": "injected by the test proxy",
    })
}

fn refusal(code: u16) -> Reply {
    let body = Full::from(status(code).to_string()).map_err(anyhow::Error::from);
    let mut reply = Response::builder()
        .status(StatusCode::from_u16(code).expect("an HTTP status"))
        .header(header::CONTENT_TYPE, "application/json");
    if code == 429 {
        reply = reply.header(header::RETRY_AFTER, "1");
    }
    reply.body(body.boxed_unsync()).expect("a valid reply")
}
