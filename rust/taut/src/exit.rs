//! Holds the end of the process back until abandoned work has stopped. Otherwise that work would
//! run on while the static objects of Taut's and NVIDIA's libraries are destroyed.

use std::os::raw::c_int;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::Once;
use std::time::{Duration, Instant};
use std::{process, thread};

/// A callback that never returns must not keep the process alive.
const PATIENCE: Duration = Duration::from_secs(10);

static BUSY: AtomicUsize = AtomicUsize::new(0);
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

extern "C" {
    fn atexit(handler: extern "C" fn()) -> c_int;
    fn gettid() -> c_int;
}

extern "C" fn wait_for_work() {
    if HAS_BEGUN.swap(true, SeqCst) {
        return;
    }
    let start = Instant::now();
    while BUSY.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(1));
    }
}

/// The main thread's locals end before all static objects. An `atexit` handler, which serves if
/// that thread has started no work, comes only before those that are older than it.
struct Watch;

impl Drop for Watch {
    fn drop(&mut self) {
        if unsafe { gettid() } as u32 == process::id() {
            wait_for_work();
        }
    }
}

thread_local!(static WATCH: Watch = const { Watch });

pub(crate) fn has_begun() -> bool {
    HAS_BEGUN.load(SeqCst)
}

/// The process waits for as long as there is one of these.
pub(crate) struct Busy(());

impl Busy {
    pub fn new() -> Self {
        static HANDLER: Once = Once::new();
        HANDLER.call_once(|| unsafe {
            atexit(wait_for_work);
        });
        let _ = WATCH.try_with(|_| ());
        BUSY.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, SeqCst);
    }
}
