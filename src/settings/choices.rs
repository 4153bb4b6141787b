//! The settings that take one word out of a few.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected one of {}", .0.join(", "))]
pub struct UnknownChoice(&'static [&'static str]);

/// Each variant is followed by its name, then by the other spellings that are read as it.
macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident {
        $($(#[$about:meta])* $variant:ident = $word:literal $(| $alias:literal)*,)+
    })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$about])* $variant,)+
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl FromStr for $name {
            type Err = UnknownChoice;

            fn from_str(text: &str) -> Result<Self, UnknownChoice> {
                match text.trim().to_lowercase().as_str() {
                    $($word $(| $alias)* => Ok(Self::$variant),)+
                    _ => Err(UnknownChoice(&[$($word),+])),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.as_str())
            }
        }
    )+};
}

choices! {
    /// How a workload is made to start new pods.
    Strategy {
        #[default]
        Annotations = "annotations",
        EnvVars = "env-vars",
        Evict = "evict",
        Notify = "notify",
        RolloutRestart = "rollout-restart",
    }

    /// Which keys of a referenced source count.
    KeyScope {
        #[default]
        Referenced = "referenced",
        All = "all",
    }

    /// Which sources may be pinned. Each takes in the one before.
    Pinning {
        #[default]
        None = "none",
        ConfigMaps = "configmaps",
        All = "all",
    }

    /// What becomes of a pinned workload whose restart has failed.
    OnFailure {
        #[default]
        Stay = "stay",
        Undo = "undo",
    }

    /// Which users of equal content share a canary.
    CanaryScope {
        #[default]
        Namespace = "namespace",
        Cluster = "cluster",
    }

    /// A switch that discovery may decide.
    Detect {
        #[default]
        Auto = "auto",
        Yes = "true" | "yes" | "1",
        No = "false" | "no" | "0",
    }

    AlertSink {
        #[default]
        Raw = "raw" | "webhook",
        Slack = "slack",
        Teams = "teams",
        Gchat = "gchat",
    }

    /// Which news is worth an alert.
    AlertMode {
        #[default]
        Each = "each",
        Summary = "summary",
        Failures = "failures",
    }

    LogLevel {
        Trace = "trace",
        Debug = "debug",
        #[default]
        Info = "info",
        Warn = "warn" | "warning",
        Error = "error" | "fatal" | "panic",
    }

    LogFormat {
        #[default]
        Text = "text",
        Json = "json",
    }
}
