//! Counts the frames that instrumented code makes, by creation site.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

const NO_SITE: u32 = u32::MAX;

/// A number of frames, and their total size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub frames: u64,
    pub bytes: u64,
}

/// The frames that were made at one creation site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SiteCount {
    /// The index of the site's remark, or `u32::MAX` for frames made from outside the module.
    pub site: u32,
    pub heap: Tally,
    /// Frames in memory that the caller gave: on its stack or in its own frame.
    pub storage: Tally,
}

thread_local! {
    static NEXT_HEAP_SITE: Cell<u32> = const { Cell::new(NO_SITE) };
}

fn counts() -> MutexGuard<'static, BTreeMap<u32, SiteCount>> {
    static COUNTS: Mutex<BTreeMap<u32, SiteCount>> = Mutex::new(BTreeMap::new());
    COUNTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What every thread has counted so far, in order of site. It may be called from an exit handler.
pub fn site_counts() -> Vec<SiteCount> {
    counts().values().copied().collect()
}

pub(crate) extern "C" fn set_site(site: u32) {
    NEXT_HEAP_SITE.set(site);
}

/// # Safety
/// `storage` is null, or starts with the number of its site.
pub(crate) unsafe extern "C" fn count_frame(storage: *const u32, size: u64) {
    let on_heap = storage.is_null();
    // `set_site` names only the next frame, even if that is elided. Otherwise a later frame that is made through a
    // function pointer, with no `set_site`, would be counted under the same site.
    let announced = NEXT_HEAP_SITE.replace(NO_SITE);
    // SAFETY: the caller promises that other storage holds the number.
    let site = if on_heap { announced } else { unsafe { *storage } };
    let mut counts = counts();
    let count = counts.entry(site).or_insert(SiteCount { site, ..SiteCount::default() });
    let tally = if on_heap { &mut count.heap } else { &mut count.storage };
    tally.frames += 1;
    tally.bytes += size;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_names_only_the_next_frame() {
        set_site(3);
        // SAFETY: the storage is null or holds a site's number.
        unsafe {
            count_frame(std::ptr::null(), 32);
            set_site(3);
            count_frame(&3, 48);
            count_frame(std::ptr::null(), 16);
        }
        let one = |bytes| Tally { frames: 1, bytes };
        assert_eq!(
            site_counts(),
            [
                SiteCount { site: 3, heap: one(32), storage: one(48) },
                SiteCount { site: NO_SITE, heap: one(16), storage: Tally::default() },
            ]
        );
    }
}
