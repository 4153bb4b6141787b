//! A list comes sorted, and filling a B-tree in order leaves its nodes half empty.

/// Holds the size that a B-tree had when it was last built anew.
#[derive(Default)]
#[cfg_attr(test, derive(Clone, Debug))]
pub(super) struct Packing(usize);

impl Packing {
    /// Builds `tree` anew, but only after real growth: there may be a list for each of many namespaces.
    pub fn pack<T>(&mut self, size: usize, tree: &mut T)
    where
        T: Default + IntoIterator + FromIterator<T::Item>,
    {
        if size > self.0 + self.0 / 4 {
            *tree = std::mem::take(tree).into_iter().collect();
            self.0 = size;
        }
    }
}
