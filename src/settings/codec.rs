//! How each type of setting is read from a layer, and written back in a form that reads the same.

use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde_json::{Value, json};

use super::custom::{self, CustomWorkload};
use super::custom_source::{self, CustomSource};
use super::operators;
use super::scalars::{self, SecretUrl};
use super::selector::Selector;
use crate::text::{quoted, suggestion};

/// How a flag takes its value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// Bare for true, or with a value.
    Switch,
    /// The last occurrence wins.
    Single(&'static str),
    /// Comma separated; occurrences add up.
    List(&'static str),
}

pub(super) struct Codec<T> {
    pub shape: Shape,
    /// An error says what is wrong with the value; the caller adds the setting and its origin.
    pub read: fn(&Value) -> Result<T, String>,
    pub write: fn(&T) -> Value,
}

pub(super) const SWITCH: Codec<bool> = Codec {
    shape: Shape::Switch,
    read: |value| {
        parse_with(value, |text| match text.to_lowercase().as_str() {
            "yes" | "on" | "enabled" => Ok(true),
            "no" | "off" | "disabled" => Ok(false),
            other => scalars::parse_bool(other).ok_or("expected true or false"),
        })
    },
    write: |on| json!(on),
};

pub(super) const COUNT: Codec<usize> = Codec {
    shape: Shape::Single("N"),
    read: |value| {
        parse_with(value, |text| {
            text.parse().or(Err("expected a whole number"))
        })
    },
    write: |count| json!(count),
};

pub(super) const DURATION: Codec<Duration> = Codec {
    shape: Shape::Single("DURATION"),
    read: |value| parse_with(value, scalars::parse_duration),
    write: |duration| json!(scalars::format_duration(*duration)),
};

pub(super) const PATH: Codec<Option<PathBuf>> = Codec {
    shape: Shape::Single("FILE"),
    read: |value| Ok(Some(scalar(value)?.into())),
    write: |path| json!(path.as_deref().map(|path| path.to_string_lossy())),
};

pub(super) const ANNOTATION: Codec<String> = Codec {
    read: |value| {
        checked(
            value,
            |key| scalars::is_qualified_name(&key.to_lowercase()),
            "an annotation key",
        )
    },
    ..parsed("KEY")
};

pub(super) const OBJECT_NAME: Codec<String> = Codec {
    read: |value| checked(value, scalars::is_dns_subdomain, "an object's name"),
    ..parsed("NAME")
};

pub(super) const NAMESPACE: Codec<Option<String>> = Codec {
    read: |value| checked(value, scalars::is_dns_label, "a namespace's name").map(Some),
    ..optional("NAMESPACE")
};

/// The only codec whose errors must not quote the value.
pub(super) const URL: Codec<Option<SecretUrl>> = Codec {
    read: |value| match scalar(value)?.parse::<SecretUrl>() {
        Ok(url) => Ok(Some(url)),
        Err(error) => Err(error.to_string()),
    },
    ..optional("URL")
};

pub(super) const ADDRESS: Codec<Option<SocketAddr>> = Codec {
    shape: Shape::Single("ADDRESS"),
    read: |value| parse_with(value, parse_address),
    write: |address| match address {
        Some(address) if address.ip() == Ipv4Addr::UNSPECIFIED => {
            json!(format!(":{}", address.port()))
        }
        Some(address) => json!(address),
        None => json!("0"),
    },
};

pub(super) const SELECTOR: Codec<Option<Selector>> = Codec {
    shape: Shape::List("SELECTOR"),
    read: |value| match items(value)?.join(",").as_str() {
        "" => Ok(None),
        text => text
            .parse::<Selector>()
            .map(Some)
            .map_err(|error| error.to_string()),
    },
    ..optional("")
};

pub(super) const NAMESPACES: Codec<Vec<String>> = Codec {
    shape: Shape::List("NAMESPACES"),
    read: |value| {
        list(value, |name| match scalars::is_dns_label(name) {
            true => Ok(name.into()),
            false => Err(format!("{} is not a namespace's name", quoted(name))),
        })
    },
    write: |names| json!(names),
};

pub(super) const SOURCE_KINDS: Codec<Vec<String>> = Codec {
    shape: Shape::List("KINDS"),
    read: |value| list(value, |kind| plural_among(kind, &["configmaps", "secrets"])),
    write: |kinds| json!(kinds),
};

pub(super) const WORKLOAD_KINDS: Codec<Vec<String>> = Codec {
    read: |value| {
        let known = [
            "deployments",
            "statefulsets",
            "daemonsets",
            "jobs",
            "cronjobs",
            "rollouts",
            "deploymentconfigs",
        ];
        list(value, |kind| plural_among(kind, &known))
    },
    ..SOURCE_KINDS
};

pub(super) const CUSTOM_WORKLOADS: Codec<Vec<CustomWorkload>> = Codec {
    shape: Shape::Single("YAML"),
    read: custom::read_list,
    write: |kinds| json!(kinds),
};

pub(super) const CUSTOM_SOURCES: Codec<Vec<CustomSource>> = Codec {
    shape: Shape::Single("YAML"),
    read: custom_source::read_list,
    write: |kinds| json!(kinds),
};

pub(super) const OPERATORS: Codec<Vec<String>> = Codec {
    shape: Shape::List("NAMES"),
    read: |value| list(value, operators::read_name),
    write: |names| json!(names),
};

pub(super) const fn parsed<T: FromStr<Err: Display> + Display>(
    placeholder: &'static str,
) -> Codec<T> {
    Codec {
        shape: Shape::Single(placeholder),
        read: |value| parse_with(value, str::parse),
        write: |value| json!(value.to_string()),
    }
}

pub(super) const fn optional<T: FromStr<Err: Display> + Display>(
    placeholder: &'static str,
) -> Codec<Option<T>> {
    Codec {
        shape: Shape::Single(placeholder),
        read: |value| parse_with(value, str::parse).map(Some),
        write: |value| json!(value.as_ref().map(T::to_string)),
    }
}

fn scalar(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.trim().into()),
        Value::Bool(on) => Ok(on.to_string()),
        // YAML has already turned 1.10 into 1.1.
        Value::Number(number) if number.is_f64() => {
            Err("expected text or a whole number, found a fraction".into())
        }
        Value::Number(number) => Ok(number.to_string()),
        _ => Err("expected a single value, not a list or a map".into()),
    }
}

fn parse_with<T, E: Display>(
    value: &Value,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<T, String> {
    let text = scalar(value)?;
    parse(&text).map_err(|error| format!("{}: {error}", quoted(&text)))
}

fn checked(value: &Value, valid: fn(&str) -> bool, wanted: &str) -> Result<String, String> {
    let text = scalar(value)?;
    match valid(&text) {
        true => Ok(text),
        false => Err(format!("{} is not {wanted}", quoted(&text))),
    }
}

/// Reloader reads lists as CSV, and its chart wraps selectors in literal quotes. No name or selector
/// can hold a quote, and a selector's pieces are joined again, so dropping the quotes is enough.
fn items(value: &Value) -> Result<Vec<String>, String> {
    let texts = match value {
        Value::Array(values) => values.iter().map(scalar).collect::<Result<Vec<_>, _>>()?,
        single => vec![scalar(single)?],
    };
    let text = texts.join(",").replace('"', "");
    let items = text
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty());
    Ok(items.map(str::to_owned).collect())
}

fn list(
    value: &Value,
    read: impl Fn(&str) -> Result<String, String>,
) -> Result<Vec<String>, String> {
    let mut list = items(value)?
        .iter()
        .map(|item| read(item))
        .collect::<Result<Vec<_>, _>>()?;
    list.sort();
    list.dedup();
    Ok(list)
}

fn plural_among(kind: &str, known: &[&str]) -> Result<String, String> {
    let plural = format!("{}s", kind.to_lowercase().trim_end_matches('s'));
    if known.contains(&plural.as_str()) {
        return Ok(plural);
    }
    let hint = suggestion(&plural, known.iter().copied());
    Err(format!(
        "{} is not one of {}{hint}",
        quoted(kind),
        known.join(", ")
    ))
}

fn parse_address(text: &str) -> Result<Option<SocketAddr>, &'static str> {
    let address = match text.split_once(':') {
        None if text == "0" => return Ok(None),
        None => format!("0.0.0.0:{text}"),
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        Some(_) => text.into(),
    };
    let expected = "expected an address such as :9090 or 127.0.0.1:9090, or 0 for none";
    address.parse().map(Some).or(Err(expected))
}
