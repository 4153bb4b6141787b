//! The limits on all input together. A small value takes far more memory than text, so bytes alone
//! do not bound what reading costs.

pub(super) const MAX_BYTES: usize = 64 << 20;
pub(super) const MAX_VALUES: usize = 2_000_000;
pub(super) const MAX_OBJECTS: usize = 50_000;

/// What the files that are still to be read may hold.
pub struct Allowance {
    pub(super) bytes: usize,
    /// The bytes of YAML's keys and values, with aliases expanded.
    pub(super) expanded_bytes: usize,
    /// Keys, scalars, lists and maps.
    pub(super) values: usize,
    pub(super) objects: usize,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            bytes: MAX_BYTES,
            expanded_bytes: MAX_BYTES,
            values: MAX_VALUES,
            objects: MAX_OBJECTS,
        }
    }
}

pub(super) fn too_many_values() -> String {
    format!("the input holds more than the limit of {MAX_VALUES} keys and values; plan it in parts")
}

pub(super) fn too_many_objects() -> String {
    format!("the input holds more than the limit of {MAX_OBJECTS} objects; plan it in parts")
}
