//! Finds what a pod spec takes from sources, down to the key.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Name, Selection, SourceId, SourceKind};
use crate::accessor::json::{items, text};

/// The ConfigMaps that admission mounts in every pod.
pub(super) const ADDED_TO_EVERY_POD: [&str; 2] = ["kube-root-ca.crt", "openshift-service-ca.crt"];

/// Everything that a pod takes from one source.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub source: SourceId,
    /// The keys that some container can see.
    pub visible: Selection,
    /// The pod starts without the source.
    pub optional: bool,
    /// The pod does not start without these keys.
    pub required_keys: Box<[Name]>,
    /// The container that Reloader would mark for this source.
    pub container: usize,
    /// It is mounted without a `subPath`, so the kubelet updates its files in running pods.
    pub is_mounted_whole: bool,
}

impl Reference {
    /// One for each source, sorted, with all that the given ones take from it.
    pub(crate) fn joined<'a>(references: impl Iterator<Item = &'a Self>) -> Box<[Self]> {
        let mut joined = BTreeMap::<&SourceId, Self>::new();
        for next in references {
            let all = joined.entry(&next.source).or_insert_with(|| next.clone());
            if all != next {
                all.visible = all.visible.or(&next.visible);
                all.optional &= next.optional;
                all.is_mounted_whole |= next.is_mounted_whole;
                let more = next
                    .required_keys
                    .iter()
                    .filter(|it| !all.required_keys.contains(it));
                all.required_keys = all.required_keys.iter().chain(more).cloned().collect();
            }
        }
        joined.into_values().collect()
    }

    /// All that can be said of a source once no pod shows how it is used.
    pub(crate) fn remembered(source: SourceId, visible: Selection) -> Self {
        Self {
            source,
            visible,
            optional: true,
            required_keys: Box::default(),
            container: 0,
            is_mounted_whole: false,
        }
    }
}

/// Ranks the places where a source is used, in Reloader's order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Site {
    Mount(usize),
    InitMount,
    Env(usize),
    InitEnv,
    Unmounted,
}

/// A volume that nothing mounts is invisible, unless a sidecar that is injected later mounts it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CountedVolumes {
    Mounted,
    /// As Wave has it.
    All,
}

struct Uses<'a> {
    /// `None` once any use takes the whole source.
    keys: Option<Vec<&'a str>>,
    required: bool,
    required_keys: Vec<&'a str>,
    site: Site,
}

#[derive(Default)]
struct Collector<'a>(BTreeMap<(SourceKind, &'a str), Uses<'a>>);

/// The references of a pod spec, sorted by source.
pub(super) fn references(
    pod: &Value,
    namespace: &Name,
    counted: CountedVolumes,
) -> Box<[Reference]> {
    let mut found = Collector::default();
    let volumes: BTreeMap<&str, &Value> = items(&pod["volumes"])
        .iter()
        .map(|volume| (text(&volume["name"]), volume))
        .collect();
    let main = items(&pod["containers"]).iter().enumerate();
    let main = main.map(|(index, container)| (container, Site::Mount(index), Site::Env(index)));
    let init = items(&pod["initContainers"]).iter();
    let init = init.map(|container| (container, Site::InitMount, Site::InitEnv));

    let (mut unmounted, mut mounted_whole) = (volumes.clone(), Vec::new());
    for (container, mount_site, env_site) in main.chain(init) {
        found.environment(container, env_site);
        for mount in items(&container["volumeMounts"]) {
            unmounted.remove(text(&mount["name"]));
            if let Some(volume) = volumes.get(text(&mount["name"])) {
                found.volume(volume, text(&mount["subPath"]), mount_site);
                if ["subPath", "subPathExpr"]
                    .iter()
                    .all(|it| text(&mount[it]).is_empty())
                {
                    let named = sources_in_volume(volume);
                    mounted_whole.extend(named.map(|(kind, field, it)| (kind, text(&it[field]))));
                }
            }
        }
    }

    for volume in unmounted
        .values()
        .filter(|_| counted == CountedVolumes::All)
    {
        found.volume(volume, "", Site::Unmounted);
    }

    let names = |keys: Vec<&str>| keys.into_iter().map(Name::from).collect::<Vec<_>>();
    let reference = |((kind, name), uses): ((SourceKind, &str), Uses)| Reference {
        source: SourceId::new(kind, namespace.clone(), name),
        visible: uses
            .keys
            .map_or_else(Selection::all, |keys| Selection::only(names(keys))),
        is_mounted_whole: mounted_whole.contains(&(kind, name)),
        optional: !uses.required,
        required_keys: names(uses.required_keys).into(),
        container: match uses.site {
            Site::Mount(index) | Site::Env(index) => index,
            Site::InitMount | Site::InitEnv | Site::Unmounted => 0,
        },
    };
    found.0.into_iter().map(reference).collect()
}

impl<'a> Collector<'a> {
    fn environment(&mut self, container: &'a Value, site: Site) {
        for (kind, key, reference) in sources_in_environment(container) {
            self.add(
                kind,
                "name",
                reference,
                key.map(|it| vec![it]),
                key.as_slice(),
                site,
            );
        }
    }

    fn volume(&mut self, volume: &'a Value, sub_path: &'a str, site: Site) {
        for (kind, name_field, source) in sources_in_volume(volume) {
            self.files(kind, name_field, source, sub_path, site);
        }
        let attributes = &volume["csi"]["volumeAttributes"];
        let class = SourceKind::SecretProviderClass;
        self.add(class, "secretProviderClass", attributes, None, &[], site);
    }

    /// A `subPathExpr` is resolved on the node, so such a mount counts as the whole volume.
    fn files(
        &mut self,
        kind: SourceKind,
        name_field: &str,
        source: &'a Value,
        sub_path: &'a str,
        site: Site,
    ) {
        let listed = items(&source["items"]);
        let key = |item: &'a Value| text(&item["key"]);
        let visible = if listed.is_empty() {
            segments(sub_path).next().map(|file| vec![file])
        } else {
            let is_mounted = |item: &&Value| {
                let mut path = segments(text(&item["path"]));
                segments(sub_path).all(|segment| path.next() == Some(segment))
            };
            Some(listed.iter().filter(is_mounted).map(key).collect())
        };
        let needed: Vec<&str> = listed.iter().map(key).collect();
        self.add(kind, name_field, source, visible, &needed, site);
    }

    fn add(
        &mut self,
        kind: SourceKind,
        name_field: &str,
        reference: &'a Value,
        visible: Option<Vec<&'a str>>,
        needed: &[&'a str],
        site: Site,
    ) {
        let name = text(&reference[name_field]);
        if name.is_empty() {
            return;
        }
        let uses = self.0.entry((kind, name)).or_insert(Uses {
            keys: Some(Vec::new()),
            required: false,
            required_keys: Vec::new(),
            site,
        });
        match (&mut uses.keys, visible) {
            (Some(keys), Some(visible)) => keys.extend(visible),
            (keys, _) => *keys = None,
        }
        // The kubelet does not wait for a volume that nothing mounts.
        if reference["optional"] != true && site != Site::Unmounted {
            uses.required = true;
            uses.required_keys.extend(needed);
        }
        uses.site = uses.site.min(site);
    }
}

/// Each part of a container's `env` and `envFrom` that names a source, with its key if it takes one.
pub(super) fn sources_in_environment(
    container: &Value,
) -> impl Iterator<Item = (SourceKind, Option<&str>, &Value)> {
    let kinds = [
        (SourceKind::ConfigMap, "configMapKeyRef", "configMapRef"),
        (SourceKind::Secret, "secretKeyRef", "secretRef"),
    ];
    let (variables, wholes) = (items(&container["env"]), items(&container["envFrom"]));
    kinds.into_iter().flat_map(move |(kind, single, whole)| {
        let singles = variables
            .iter()
            .filter_map(move |it| it["valueFrom"].get(single));
        let wholes = wholes.iter().filter_map(move |it| it.get(whole));
        singles
            .map(move |it| (kind, Some(text(&it["key"])), it))
            .chain(wholes.map(move |it| (kind, None, it)))
    })
}

/// Each part of a volume that names a source, with the field that holds the name.
pub(super) fn sources_in_volume(
    volume: &Value,
) -> impl Iterator<Item = (SourceKind, &'static str, &Value)> {
    let projected = items(&volume["projected"]["sources"])
        .iter()
        .map(|it| (it, "name"));
    let places = [(volume, "secretName")].into_iter().chain(projected);
    let parts = places.flat_map(|(place, field)| {
        [
            (SourceKind::ConfigMap, "name", &place["configMap"]),
            (SourceKind::Secret, field, &place["secret"]),
        ]
    });
    parts.filter(|(_, _, part)| part.is_object())
}

/// `..data` is the kubelet's link to the volume's whole content.
fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/')
        .filter(|segment| !matches!(*segment, "" | "." | "..data"))
}
