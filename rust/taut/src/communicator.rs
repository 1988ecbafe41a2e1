use std::os::raw::c_void;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use crate::ffi::Handle;
use crate::{sys, Device, Result, Task};

/// The ranks that run a plan's collectives together: through NCCL on GPUs, and MPI on the CPU. It
/// serves one run at a time, and all ranks must make their runs in the same order. A rank that has
/// waited `timeout` for the others fails, and so do its later runs.
#[derive(Clone, Debug)]
pub struct Communicator {
    handle: Arc<Handle<sys::TautCommunicator>>,
}

impl Communicator {
    unsafe fn new(
        create: impl FnOnce(&mut *mut sys::TautCommunicator) -> sys::TautStatus,
    ) -> Result<Self> {
        Ok(Self {
            handle: Arc::new(unsafe { Handle::new(sys::taut_communicator_destroy, create) }?),
        })
    }

    pub(crate) fn get(&self) -> *const sys::TautCommunicator {
        self.handle.get()
    }

    /// Of all the processes that `mpirun` has started, each of which must call it. With no device,
    /// it takes the GPU whose number is the process's on its machine, or else the CPU.
    pub fn world(device: Option<Device>, timeout: Duration) -> Task<Result<Self>> {
        Task::spawn(move |_| {
            let device = device.map(Device::to_c);
            let device = device.as_ref().map_or(ptr::null(), |device| device as *const _);
            unsafe {
                Self::new(|made| sys::taut_communicator_world(device, timeout.as_secs_f64(), made))
            }
        })
    }

    /// Uses the caller's `ncclComm_t`. After a timeout that is aborted, and must not be destroyed.
    ///
    /// # Safety
    /// It must outlive this, its clones, and the contexts that they are given to.
    pub unsafe fn from_nccl(nccl: *mut c_void, device: Device, timeout: Duration) -> Result<Self> {
        let (device, seconds) = (device.to_c(), timeout.as_secs_f64());
        unsafe { Self::new(|made| sys::taut_communicator_from_nccl(nccl, device, seconds, made)) }
    }

    /// For the CPU: a duplicate of an MPI communicator. Each of its ranks must call it.
    ///
    /// # Safety
    /// `MPI_Comm_c2f` must have given the number, and MPI must allow calls from any thread.
    pub unsafe fn from_mpi(mpi: i32, timeout: Duration) -> Task<Result<Self>> {
        Task::spawn(move |_| unsafe {
            Self::new(|made| sys::taut_communicator_from_mpi(mpi, timeout.as_secs_f64(), made))
        })
    }

    /// This process's number.
    pub fn rank(&self) -> usize {
        unsafe { sys::taut_communicator_rank(self.get()) as usize }
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        unsafe { sys::taut_communicator_size(self.get()) as usize }
    }

    /// Where this rank runs.
    pub fn device(&self) -> Device {
        Device::from_c(unsafe { sys::taut_communicator_device(self.get()) })
    }
}
