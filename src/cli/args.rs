//! The subcommands and their flags, spelt as kubectl spells them.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgGroup, Args, Command, Subcommand, ValueEnum, ValueHint};

use crate::engine::State;
use crate::settings::{self, Selector};

/// Flags that may also stand before the subcommand.
pub const GLOBAL_FLAGS: [&str; 3] = ["kubeconfig", "context", "namespace"];
/// kubectl's flags for how requests are made. They may stand there too, but need a subcommand.
pub(super) const REQUEST_FLAGS: [&str; 4] = ["as", "as-group", "as-uid", "request-timeout"];

/// The name under which the program was started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Standalone,
    /// `kubectl-reroll`, which never runs the controller.
    Plugin,
}

impl Program {
    pub fn detect() -> Self {
        let path = PathBuf::from(std::env::args_os().next().unwrap_or_default());
        match path
            .file_stem()
            .is_some_and(|name| name == Self::Plugin.file_name())
        {
            true => Self::Plugin,
            false => Self::Standalone,
        }
    }

    pub fn file_name(self) -> &'static str {
        match self {
            Self::Standalone => "reroll",
            Self::Plugin => "kubectl-reroll",
        }
    }

    /// What a user types to run it.
    pub fn invocation(self) -> &'static str {
        match self {
            Self::Standalone => "reroll",
            Self::Plugin => "kubectl reroll",
        }
    }

    pub fn command(self) -> Command {
        let root = Invocation::augment_subcommands(Command::new("reroll"))
            .bin_name(self.invocation())
            .version(env!("CARGO_PKG_VERSION"))
            .max_term_width(100)
            .arg(
                Arg::new("namespace")
                    .short('n')
                    .long("namespace")
                    .value_name("NAMESPACE")
                    .global(true)
                    .help_heading("Cluster")
                    .value_parser(namespace)
                    .help("The namespace that a command looks at, in place of the context's"),
            )
            .args(request_flags())
            .mut_subcommands(|command| {
                let examples = command
                    .get_after_help()
                    .map(ToString::to_string)
                    .unwrap_or_default();
                command
                    .args_override_self(true)
                    .after_help(examples.replace("$reroll", self.invocation()))
            });
        let description = env!("CARGO_PKG_DESCRIPTION");
        match self {
            Self::Standalone => settings::add_flags(root.arg(super::serve::check_flag()))
                .about(format!("{description}.\n\nWithout a command this runs the controller, which is what the options below set up."))
                .mut_args(|flag| {
                    let global = flag.is_global_set() || GLOBAL_FLAGS.contains(&flag.get_id().as_str());
                    flag.global(global)
                }),
            Self::Plugin => root
                .about("A kubectl plugin that asks reroll what it restarts, and why.")
                .args(settings::connection_flags().map(|flag| flag.global(true))),
        }
    }
}

#[derive(Subcommand)]
pub enum Invocation {
    /// Show each opted-in workload, and what it waits for
    #[command(
        after_help = "Examples:\n  $reroll status\n  $reroll status -A --state failed,waiting -o wide\n  $reroll status -l team=shop --watch"
    )]
    Status(StatusArgs),

    /// Say which sources restart a workload, or which workloads a source restarts, and why
    #[command(
        after_help = "Examples:\n  $reroll explain deploy/web\n  $reroll explain secret db -n shop"
    )]
    Explain(ExplainArgs),

    /// List the revisions of a pinned workload, and the keys that changed in each
    #[command(
        after_help = "Examples:\n  $reroll history deploy/web\n  $reroll history sts db -n shop -o json"
    )]
    History(HistoryArgs),

    /// Show what applying manifests would restart; writes nothing
    #[command(
        after_help = "Examples:\n  $reroll plan -f config.yaml\n  helm template shop ./chart | $reroll plan -f - -o markdown"
    )]
    Plan(PlanArgs),

    /// Block until the present content is rolled out and ready
    #[command(
        after_help = "Examples:\n  kubectl apply -f config.yaml && $reroll wait configmap/app\n  $reroll wait deploy/web sts/db --timeout 15m\n  helm get manifest shop | $reroll wait -f -",
        group = ArgGroup::new("subjects").args(["names", "selector", "files", "all"]).required(true).multiple(true)
    )]
    Wait {
        /// Give up after this long; 0 waits without end
        #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = settings::parse_duration)]
        timeout: Duration,
        #[command(flatten)]
        breadth: WaitArgs,
        #[command(flatten)]
        request: RequestArgs,
    },

    /// Let a waiting restart go now, once: past a hold, a window or a halt
    #[command(
        after_help = "Examples:\n  $reroll release deploy/web\n  $reroll release deploy -l tier=edge\n  $reroll release configmap/app --dry-run",
        group = ArgGroup::new("subjects").args(["names", "selector"]).required(true).multiple(true)
    )]
    Release {
        /// How long to wait for the controller's answer
        #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = settings::parse_duration)]
        timeout: Duration,
        /// Say what would be released, and write nothing
        #[arg(long)]
        dry_run: bool,
        /// Do not ask before sending content that has failed to several workloads
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        request: RequestArgs,
    },

    /// Check the installation, and say what to do about each finding; writes nothing
    #[command(after_help = "Examples:\n  $reroll doctor\n  $reroll doctor -n shop -o json")]
    Doctor(DoctorArgs),

    /// After an uninstall: remove what reroll has left behind, and resume what it has paused
    #[command(after_help = "Examples:\n  $reroll cleanup -A --dry-run\n  $reroll cleanup -n shop")]
    Cleanup(CleanupArgs),

    /// Print a script that completes commands and flags in a shell
    #[command(
        alias = "completions",
        after_help = "Examples:\n  source <($reroll completion bash)"
    )]
    Completion { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Controller {
    /// Where the controller publishes its settings; found by label when not given
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace, help_heading = "Cluster")]
    pub controller_namespace: Option<String>,
}

#[derive(Args)]
pub struct SelectionArgs {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Keep only objects with these labels
    #[arg(short = 'l', long)]
    pub selector: Option<Selector>,
    #[command(flatten)]
    pub controller: Controller,
}

#[derive(Args)]
pub struct StatusArgs {
    /// Only these workloads, or only this kind
    #[arg(value_name = "KIND[/NAME]")]
    pub names: Vec<String>,
    /// The format; unset, a table
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    pub output: Option<StatusFormat>,
    /// Go on, and print a row whenever one changes
    #[arg(short, long)]
    pub watch: bool,
    /// Keep only the workloads in these states
    #[arg(
        long = "state",
        value_name = "STATE",
        value_delimiter = ',',
        ignore_case = true
    )]
    pub states: Vec<State>,
    #[command(flatten)]
    pub selection: SelectionArgs,
}

#[derive(Args)]
pub struct ExplainArgs {
    /// A workload, or a source such as a ConfigMap or a Secret
    #[arg(value_name = "KIND/NAME", required = true)]
    pub names: Vec<String>,
    /// The format; unset, a tree
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    pub output: Option<DataFormat>,
    #[command(flatten)]
    pub selection: SelectionArgs,
}

#[derive(Args)]
pub struct HistoryArgs {
    /// One workload
    #[arg(value_name = "KIND/NAME", required = true)]
    pub names: Vec<String>,
    /// The format; unset, a table
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    pub output: Option<DataFormat>,
    #[command(flatten)]
    pub selection: SelectionArgs,
}

#[derive(Args)]
pub struct PlanArgs {
    /// A file, a folder, or - for standard input; may be repeated
    #[arg(short, long = "filename", value_name = "FILE", required = true, num_args = 1.., value_hint = ValueHint::AnyPath)]
    pub files: Vec<PathBuf>,
    /// Read the folders below too
    #[arg(short = 'R', long)]
    pub recursive: bool,
    /// Drop every key that a manifest leaves out, as kubectl replace does
    #[arg(long)]
    pub replace: bool,
    /// Exit 1 if a workload would get new pods, 0 if none would, and 2 on an error
    #[arg(long)]
    pub exit_code: bool,
    /// The format; unset, text
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    pub output: Option<PlanFormat>,
    /// Keep only the manifests with these labels
    #[arg(short = 'l', long)]
    pub selector: Option<Selector>,
    /// Changes nothing: each manifest is planned in its own namespace
    #[arg(short = 'A', long, hide = true)]
    pub all_namespaces: bool,
    #[command(flatten)]
    pub controller: Controller,
}

#[derive(Args)]
pub struct RequestArgs {
    /// Workloads, or sources to mean all their users
    #[arg(value_name = "KIND/NAME")]
    pub names: Vec<String>,
    /// Print the final states in this format
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    pub output: Option<DataFormat>,
    #[command(flatten)]
    pub selection: SelectionArgs,
}

#[derive(Args)]
pub(super) struct WaitArgs {
    /// Wait for the workloads that these manifests hold or feed: a file, a folder, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1.., value_hint = ValueHint::AnyPath, conflicts_with_all = ["names", "all"])]
    pub files: Vec<PathBuf>,
    /// Read the folders below too
    #[arg(short = 'R', long, requires = "files")]
    pub recursive: bool,
    /// Wait for every opted-in workload of the namespace
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub(super) struct DoctorArgs {
    /// Look at the workloads of every namespace, as it does without -n
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Check the rights of this account of the controller's namespace, in place of the published one
    #[arg(long, value_name = "NAME")]
    pub service_account: Option<String>,
    /// The format; unset, text
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    pub output: Option<DataFormat>,
    #[command(flatten)]
    pub controller: Controller,
}

#[derive(Args)]
pub(super) struct CleanupArgs {
    /// Clean every namespace, and delete the controller's key, settings and Lease
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Say what would be done, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The format; unset, a table
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    pub output: Option<DataFormat>,
    #[command(flatten)]
    pub controller: Controller,
}

impl ValueEnum for State {
    /// From the one that needs a person most.
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Failed, Self::Waiting, Self::Rolling, Self::Current]
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        Some(self.word().1.into())
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum StatusFormat {
    Wide,
    Json,
    Yaml,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum PlanFormat {
    Json,
    Yaml,
    #[value(alias = "md")]
    Markdown,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DataFormat {
    Json,
    Yaml,
}

fn request_flags() -> [Arg; 4] {
    let flag = |name| Arg::new(name).long(name).global(true);
    let [user, group, uid, timeout] = REQUEST_FLAGS.map(|name| flag(name).help_heading("Cluster"));
    [
        user.value_name("USER")
            .help("The user or service account that a command acts as"),
        group
            .value_name("GROUP")
            .action(ArgAction::Append)
            .help("A group that a command acts as; may be repeated"),
        uid.value_name("UID").help("The UID that a command acts as"),
        timeout
            .value_name("DURATION")
            .value_parser(request_timeout)
            .help("How long a command waits for each request; 0 means the default, 40s"),
    ]
}

/// As for kubectl, a bare number is of seconds.
fn request_timeout(text: &str) -> Result<Duration, settings::DurationError> {
    settings::parse_duration(&text.parse().map_or(text.into(), |it: u32| format!("{it}s")))
}

fn namespace(text: &str) -> Result<String, &'static str> {
    match settings::is_dns_label(text) {
        true => Ok(text.to_owned()),
        false => Err("a namespace's name has only lower-case letters, digits and hyphens"),
    }
}
