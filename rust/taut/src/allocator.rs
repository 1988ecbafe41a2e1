use std::fmt;
use std::os::raw::c_void;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::ptr::{self, NonNull};
use std::sync::Arc;

use crate::sys;

/// Gives an engine or a context its device memory.
///
/// # Safety
/// The memory must be on the engine's device, aligned to 256 bytes on a GPU and 64 on the CPU, and
/// used by nothing else until it is deallocated.
pub unsafe trait Allocator: Send + Sync + 'static {
    /// Returns nothing if there is no room.
    fn allocate(&self, bytes: usize) -> Option<NonNull<u8>>;

    /// Takes back what `allocate` gave.
    ///
    /// # Safety
    /// It must have given this memory, for so many bytes.
    unsafe fn deallocate(&self, memory: NonNull<u8>, bytes: usize);
}

impl fmt::Debug for dyn Allocator {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Allocator")
    }
}

/// An allocator at an address that C can hold. It must outlive all that it is lent to.
#[derive(Debug)]
pub(crate) struct Lent(Arc<dyn Allocator>);

impl Lent {
    pub fn new(allocator: Arc<dyn Allocator>) -> Arc<Self> {
        Arc::new(Self(allocator))
    }

    pub fn to_c(self: &Arc<Self>) -> sys::TautAllocator {
        sized!(TautAllocator {
            allocate: Some(allocate),
            deallocate: Some(deallocate),
            user: Arc::as_ptr(self) as *mut c_void
        })
    }
}

unsafe extern "C" fn allocate(user: *mut c_void, bytes: i64) -> *mut c_void {
    let Lent(allocator) = unsafe { &*user.cast() };
    match catch_unwind(AssertUnwindSafe(|| allocator.allocate(bytes as usize))) {
        Ok(Some(memory)) => memory.as_ptr().cast(),
        _ => ptr::null_mut(),
    }
}

unsafe extern "C" fn deallocate(user: *mut c_void, memory: *mut c_void, bytes: i64) {
    let Lent(allocator) = unsafe { &*user.cast() };
    let _ = catch_unwind(AssertUnwindSafe(|| unsafe {
        allocator.deallocate(NonNull::new_unchecked(memory.cast()), bytes as usize);
    }));
}
