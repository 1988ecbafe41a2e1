use std::fmt;
use std::os::raw::{c_char, c_void};

use crate::ffi::Handle;
use crate::{sys, DataType, Device, Error, Result};

/// A dense tensor in a device's memory. Its shape may change within its capacity.
pub struct DeviceBuffer {
    device: Device,
    data_type: DataType,
    shape: Vec<i64>,
    data: *mut c_void,
    capacity: usize,
    _owner: Box<dyn Send + Sync>,
}

// SAFETY: it alone reaches its memory, and what writes to that takes it by value.
unsafe impl Send for DeviceBuffer {}
unsafe impl Sync for DeviceBuffer {}

impl DeviceBuffer {
    /// Allocates one, whose elements are not specified. On a GPU that can take a millisecond, and
    /// freeing waits for the device, so reuse buffers.
    pub fn new(device: Device, data_type: DataType, shape: impl Into<Vec<i64>>) -> Result<Self> {
        let shape = shape.into();
        let bytes = data_type.storage_bytes(&shape)? as i64;
        unsafe {
            let owner = Handle::new(sys::taut_buffer_destroy, |buffer| {
                sys::taut_buffer_create(device.to_c(), bytes, buffer)
            })?;
            Self::from_raw(device, data_type, shape, sys::taut_buffer_data(owner.get()), owner)
        }
    }

    /// Takes over another library's memory, without a copy.
    ///
    /// # Safety
    /// `data` must be on the device, hold the shape, and last as long as `owner`. Nothing else may
    /// use it while a task has the buffer.
    pub unsafe fn from_raw(
        device: Device,
        data_type: DataType,
        shape: impl Into<Vec<i64>>,
        data: *mut c_void,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self> {
        let shape = shape.into();
        let capacity = data_type.storage_bytes(&shape)?;
        Ok(Self { device, data_type, shape, data, capacity, _owner: Box::new(owner) })
    }

    /// Gives the same memory another shape, which must fit it.
    pub fn set_shape(&mut self, shape: impl Into<Vec<i64>>) -> Result<()> {
        self.hold(self.data_type, shape.into())
    }

    pub(crate) fn hold(&mut self, data_type: DataType, shape: Vec<i64>) -> Result<()> {
        let (needed, capacity) = (data_type.storage_bytes(&shape)?, self.capacity);
        if needed > capacity {
            return Err(Error::invalid(format!(
                "{data_type:?} {shape:?} takes {needed} bytes, but the buffer has {capacity}"
            )));
        }
        (self.data_type, self.shape) = (data_type, shape);
        Ok(())
    }

    /// Where it is.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The type of its elements.
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// Its size along each axis.
    pub fn shape(&self) -> &[i64] {
        &self.shape
    }

    /// The bytes that it has room for.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Its address on the device.
    pub fn as_ptr(&self) -> *mut c_void {
        self.data
    }

    pub(crate) fn expect_on(&self, device: Device, what: &str) -> Result<()> {
        if self.device != device {
            return Err(Error::invalid(format!("{what} is on {}, not {device}", self.device)));
        }
        Ok(())
    }

    pub(crate) fn view(&self, name: *const c_char) -> sys::TautTensor {
        sized!(TautTensor {
            name,
            type_: self.data_type as i32,
            device: self.device.to_c(),
            rank: self.shape.len(),
            shape: self.shape.as_ptr(),
            data: self.data
        })
    }
}

impl fmt::Debug for DeviceBuffer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "DeviceBuffer({:?} {:?} on {})", self.data_type, self.shape, self.device)
    }
}
