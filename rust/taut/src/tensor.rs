use std::collections::BTreeMap;
use std::os::raw::c_char;
use std::sync::Arc;
use std::{fmt, mem, ptr};

use crate::ffi::{self, Made, Texts};
use crate::{sys, DataType, Device, Element, Error, Result};

/// A dense, row-major array on the host. It never changes, so its clones share their elements.
#[derive(Clone)]
pub struct Tensor {
    data_type: DataType,
    shape: Vec<i64>,
    data: *const u8,
    bytes: usize,
    _owner: Arc<dyn Send + Sync>,
}

// SAFETY: `data` is only read, and lasts as long as its owner.
unsafe impl Send for Tensor {}
unsafe impl Sync for Tensor {}

/// Tensors by their names.
pub type Tensors = BTreeMap<String, Tensor>;

impl Tensor {
    /// Takes the elements over, without a copy.
    pub fn new<T: Element>(shape: impl Into<Vec<i64>>, elements: Vec<T>) -> Result<Self> {
        let shape = shape.into();
        let bytes = T::TYPE.storage_bytes(&shape)?;
        if bytes != mem::size_of_val(&*elements) {
            let (needed, given) = (bytes / mem::size_of::<T>(), elements.len());
            return Err(Error::invalid(format!("{shape:?} has {needed} elements, not {given}")));
        }
        let owner = Arc::new(elements);
        Ok(Self { data_type: T::TYPE, shape, data: owner.as_ptr().cast(), bytes, _owner: owner })
    }

    /// Copies elements of any type.
    pub fn from_bytes(
        data_type: DataType,
        shape: impl Into<Vec<i64>>,
        bytes: &[u8],
    ) -> Result<Self> {
        let shape = shape.into();
        let (needed, given) = (data_type.storage_bytes(&shape)?, bytes.len());
        if needed != given {
            let message = format!("{data_type:?} {shape:?} takes {needed} bytes, not {given}");
            return Err(Error::invalid(message));
        }
        Self::filled(data_type, shape, |data| {
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), data, given) };
            Ok(())
        })
    }

    /// Has `fill` write to new memory, which is aligned for any element.
    pub(crate) fn filled(
        data_type: DataType,
        shape: Vec<i64>,
        fill: impl FnOnce(*mut u8) -> Result<()>,
    ) -> Result<Self> {
        let bytes = data_type.storage_bytes(&shape)?;
        let mut words = vec![0_u64; bytes / 8 + 1];
        fill(words.as_mut_ptr().cast())?;
        let owner = Arc::new(words);
        Ok(Self { data_type, shape, data: owner.as_ptr().cast(), bytes, _owner: owner })
    }

    /// The type of its elements.
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// Its size along each axis.
    pub fn shape(&self) -> &[i64] {
        &self.shape
    }

    /// The elements as they are stored.
    pub fn as_bytes(&self) -> &[u8] {
        unsafe { ffi::list(self.data, self.bytes) }
    }

    /// The elements, if they are of that type.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        if T::TYPE != self.data_type {
            let message = format!("the tensor is {:?}, not {:?}", self.data_type, T::TYPE);
            return Err(Error::invalid(message));
        }
        if T::TYPE == DataType::Bool && self.as_bytes().iter().any(|&byte| byte > 1) {
            return Err(Error::invalid("the tensor has bools that are neither 0 nor 1"));
        }
        Ok(unsafe { ffi::list(self.data.cast(), self.bytes / mem::size_of::<T>()) })
    }

    /// A copy with elements of another type.
    pub fn cast(&self, to: DataType) -> Result<Self> {
        let view = self.view(ptr::null());
        let made =
            Arc::new(unsafe { Made::new(|made| sys::taut_tensor_cast(&view, to as i32, made)) }?);
        unsafe { Self::adopt(&made, made.clone()) }
    }

    /// The two tensors that carry a sequence: its elements end to end, and their shapes.
    pub fn pack_sequence(parts: &[Self], data_type: DataType, rank: usize) -> Result<(Self, Self)> {
        let views: Vec<_> = parts.iter().map(|part| part.view(ptr::null())).collect();
        let both = unsafe {
            made_tensors(|made| {
                sys::taut_sequence_pack(views.as_ptr(), views.len(), data_type as i32, rank, made)
            })
        }?;
        Ok((both[0].1.clone(), both[1].1.clone()))
    }

    /// The sequence that two tensors carry.
    pub fn unpack_sequence(elements: &Self, shapes: &Self) -> Result<Vec<Self>> {
        let (elements, shapes) = (elements.view(ptr::null()), shapes.view(ptr::null()));
        let parts =
            unsafe { made_tensors(|made| sys::taut_sequence_unpack(&elements, &shapes, made)) }?;
        Ok(parts.into_iter().map(|(_, part)| part).collect())
    }

    /// `raw` must be dense, on the host, and kept alive by `owner`.
    unsafe fn adopt(raw: &sys::TautTensor, owner: Arc<dyn Send + Sync>) -> Result<Self> {
        let data_type = DataType::from_c(raw.type_)?;
        let shape = unsafe { ffi::list(raw.shape, raw.rank) }.to_vec();
        let bytes = data_type.storage_bytes(&shape)?;
        Ok(Self { data_type, shape, data: raw.data as *const u8, bytes, _owner: owner })
    }

    /// `raw` must be dense, and on the host.
    pub(crate) unsafe fn copy_of(raw: &sys::TautTensor) -> Result<Self> {
        let lent = unsafe { Self::adopt(raw, Arc::new(())) }?;
        Self::from_bytes(lent.data_type, lent.shape(), lent.as_bytes())
    }

    pub(crate) fn view(&self, name: *const c_char) -> sys::TautTensor {
        sized!(TautTensor {
            name,
            type_: self.data_type as i32,
            device: Device::Cpu.to_c(),
            rank: self.shape.len(),
            shape: self.shape.as_ptr(),
            data: self.data as *mut _
        })
    }
}

/// Those of the list that a call makes, with their names.
pub(crate) unsafe fn made_tensors(
    make: impl FnOnce(&mut *const sys::TautTensorList) -> sys::TautStatus,
) -> Result<Vec<(String, Tensor)>> {
    unsafe {
        let made = Arc::new(Made::new(make)?);
        ffi::each(made.tensors, made.count, |one| {
            Ok((ffi::text(one.name), Tensor::adopt(one, made.clone())?))
        })
    }
}

pub(crate) fn named(
    all: impl IntoIterator<Item = (impl Into<String>, Tensor)>,
) -> Vec<(String, Tensor)> {
    all.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect()
}

pub(crate) fn views(all: &[(String, Tensor)], texts: &mut Texts) -> Result<Vec<sys::TautTensor>> {
    all.iter().map(|(name, tensor)| Ok(tensor.view(texts.add(name)?))).collect()
}

impl fmt::Debug for Tensor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Tensor({:?} {:?})", self.data_type, self.shape)
    }
}
