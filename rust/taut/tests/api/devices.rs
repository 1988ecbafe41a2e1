use std::sync::Arc;

use taut::*;

use crate::small::*;

#[test]
fn devices_are_named_and_queried() -> Result<()> {
    assert_eq!(version(), env!("CARGO_PKG_VERSION"));
    let device = Device::auto();
    assert_eq!(device.to_string().parse(), Ok(device));
    assert_refused("abacus".parse::<Device>(), "abacus");
    let info = device.info()?;
    assert!(info.processors > 0 && info.memory_bytes > 0);
    assert_eq!(builder().platform_has_fast_fp16()?, info.fast_fp16);
    assert_eq!(builder().platform_has_fast_int8()?, info.fast_int8);
    assert!(device == Device::Cpu || info.fast_fp16);
    let absent = Builder::new(Device::Cuda(999)).platform_has_fast_fp16();
    assert_eq!(absent.unwrap_err().code(), ErrorCode::DeviceUnavailable);
    Ok(())
}

#[test]
fn a_tensor_is_never_misread() -> Result<()> {
    assert_refused(Tensor::new([2, 2], vec![1_i32; 3]), "has 4 elements, not 3");
    assert_refused(Tensor::new([-1, -1], vec![1_i32]), "no tensor can have");
    assert_refused(Tensor::new([1 << 32, 1 << 32], vec![0_u8; 0]), "no tensor can have");
    assert!(Tensor::new([1 << 62], vec![0_f32; 0]).is_err());
    assert_refused(floats([1], &[1.0]).as_slice::<i32>(), "is Float32, not Int32");
    assert_refused(Tensor::from_bytes(DataType::Bool, [1], &[2])?.as_slice::<bool>(), "neither");
    assert_refused(Tensor::from_bytes(DataType::Int4, [3], &[0]), "takes 2 bytes");
    let packed = Tensor::from_bytes(DataType::Int4, [3], &[0xf1, 0x07])?;
    assert_eq!(packed.cast(DataType::Int8)?.as_slice::<i8>()?, [1, -1, 7]);

    let parts = [floats([1], &[1.0]), floats([0], &[]), floats([2], &[2.0, 3.0])];
    let (elements, shapes) = Tensor::pack_sequence(&parts, DataType::Float32, 1)?;
    let unpacked = Tensor::unpack_sequence(&elements, &shapes)?;
    assert!(unpacked.iter().map(values).eq(parts.iter().map(values)));
    Ok(())
}

#[tokio::test]
async fn buffers_change_shape_within_their_capacity() -> Result<()> {
    let stream = Stream::new(Device::auto())?;
    let buffer = stream.upload(floats([4], &[1.0, 2.0, 3.0, 4.0])).await?;
    let mut buffer = stream.upload_into(floats([1], &[9.0]), buffer).await?;
    assert_eq!((buffer.shape(), buffer.capacity()), (&[1][..], 16));
    assert_refused(buffer.set_shape([5]), "takes 20 bytes, but the buffer has 16");
    buffer.set_shape([3, 1])?;

    let owner = Arc::new(buffer);
    let (device, data) = (owner.device(), owner.as_ptr());
    let foreign =
        unsafe { DeviceBuffer::from_raw(device, DataType::Float32, [3], data, owner.clone()) }?;
    let (tensor, foreign) = stream.download(foreign).await?;
    assert_eq!(values(&tensor), [9.0, 2.0, 3.0]);
    assert_refused(stream.upload_into(floats([4], &[0.0; 4]), foreign).await, "takes 16 bytes");
    assert_eq!(Arc::strong_count(&owner), 1);
    assert!(values(&stream.download(stream.upload(floats([0], &[])).await?).await?.0).is_empty());
    stream.synchronize().await
}
