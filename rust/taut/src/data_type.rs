use crate::ffi::given;
use crate::{sys, Error, Result};

c_enum! {
    /// The type of a tensor's elements. Those of less than a byte are packed, lowest bits first.
    DataType {
        Bool = TAUT_BOOL,
        Int8 = TAUT_INT8,
        Uint8 = TAUT_UINT8,
        Int16 = TAUT_INT16,
        Uint16 = TAUT_UINT16,
        Int32 = TAUT_INT32,
        Uint32 = TAUT_UINT32,
        Int64 = TAUT_INT64,
        Uint64 = TAUT_UINT64,
        Float16 = TAUT_FLOAT16,
        BFloat16 = TAUT_BFLOAT16,
        Float32 = TAUT_FLOAT32,
        Float64 = TAUT_FLOAT64,
        Float8E4M3Fn = TAUT_FLOAT8E4M3FN,
        Float8E4M3Fnuz = TAUT_FLOAT8E4M3FNUZ,
        Float8E5M2 = TAUT_FLOAT8E5M2,
        Float8E5M2Fnuz = TAUT_FLOAT8E5M2FNUZ,
        Float8E8M0 = TAUT_FLOAT8E8M0,
        Float4E2M1 = TAUT_FLOAT4E2M1,
        Int4 = TAUT_INT4,
        Uint4 = TAUT_UINT4,
        Int2 = TAUT_INT2,
        Uint2 = TAUT_UINT2,
    }
}

impl DataType {
    /// What a dense tensor of this shape takes.
    pub fn storage_bytes(self, shape: &[i64]) -> Result<usize> {
        let count = shape
            .iter()
            .try_fold(1_i64, |count, &size| count.checked_mul(size).filter(|_| size >= 0))
            .ok_or_else(|| Error::invalid(format!("no tensor can have the shape {shape:?}")))?;
        Ok(given(|bytes| unsafe { sys::taut_storage_bytes(self as i32, count, bytes) })? as usize)
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A type of Rust's that tensors can hold. The others are reached by a cast, or as bytes.
pub trait Element: sealed::Sealed + Copy + Send + Sync + 'static {
    /// Its counterpart.
    const TYPE: DataType;
}

macro_rules! elements {
    ($($own:ty: $name:ident),*) => {$(
        impl sealed::Sealed for $own {}
        impl Element for $own {
            const TYPE: DataType = DataType::$name;
        }
    )*};
}

elements!(bool: Bool, i8: Int8, u8: Uint8, i16: Int16, u16: Uint16, i32: Int32, u32: Uint32);
elements!(i64: Int64, u64: Uint64, f32: Float32, f64: Float64);
