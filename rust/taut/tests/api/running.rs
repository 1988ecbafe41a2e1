use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::{mpsc, Arc, Mutex};
use std::time::{Duration, Instant};

use taut::*;

use crate::small::*;

#[tokio::test]
async fn shapes_are_set_at_run_time_and_buffers_are_reused() -> Result<()> {
    let (context, stream) = (engine(lookup()).create_context()?, Stream::new(Device::auto())?);
    let bindings = context.prepare(uploaded(&stream, lookup_inputs(&[1, 2, 3], 2.0))).await?;
    let address = bindings["y"].as_ptr() as usize;
    let mut bindings = context.enqueue(bindings, &stream).await?;
    assert_eq!(values(&downloaded(&stream, &mut bindings, "y")), [2.0, -2.0, 4.0, -4.0, 6.0, -6.0]);

    bindings.get_mut("ids").unwrap().set_shape([1])?;
    let mut bindings = context.enqueue(bindings, &stream).await?;
    assert_eq!((bindings["y"].shape(), bindings["y"].as_ptr() as usize), (&[1, 2][..], address));

    bindings.insert("ids", stream.upload(Tensor::new([50], vec![7_i64; 50])?).await?);
    let mut bindings = context.enqueue(bindings, &stream).await?;
    assert_eq!(values(&downloaded(&stream, &mut bindings, "y")), [14.0, -14.0].repeat(50));
    Ok(())
}

#[tokio::test]
async fn a_failed_run_gives_its_buffers_back() -> Result<()> {
    let (context, stream) = (engine(lookup()).create_context()?, Stream::new(Device::auto())?);
    let run = context.enqueue(uploaded(&stream, lookup_inputs(&[100], 1.0)), &stream);
    let RunError { error, mut bindings, .. } = run.await.unwrap_err();
    assert!(error.to_string().contains("an index is out of range"), "{error}");

    // What an earlier run was given is never read again.
    bindings.remove("ids");
    let RunError { error, mut bindings, .. } =
        context.enqueue(bindings, &stream).await.unwrap_err();
    assert!(error.to_string().contains("\"ids\" is missing"), "{error}");
    bindings.insert("ids", stream.upload(floats([1], &[1.0])).await?);
    assert_refused(context.enqueue(bindings, &stream).await, "int64");
    assert_eq!(values(&context.run(lookup_inputs(&[5], 1.0)).await?["y"]), [5.0, -5.0]);
    Ok(())
}

#[tokio::test]
async fn a_size_may_follow_from_data() -> Result<()> {
    let mut network = Network::new()?;
    let x = network.add_input("x", DataType::Float32, &[4.into()])?;
    let found = network.add_operator("NonZero", &[Some(&x)], &[], 1)?;
    network.mark_output(&found[0], "found")?;
    let (context, stream) = (engine(network).create_context()?, Stream::new(Device::auto())?);
    let bindings = uploaded(&stream, [("x", floats([4], &[0.0, 1.0, 0.0, 1.0]))]);
    let found = downloaded(&stream, &mut context.enqueue(bindings, &stream).await?, "found");
    assert_eq!((found.shape(), found.as_slice::<i64>()?), (&[1, 2][..], &[1, 3][..]));
    Ok(())
}

#[tokio::test]
async fn a_state_grows_in_place() -> Result<()> {
    let mut network = Network::new()?;
    let past = network.add_input("past", DataType::Float32, &["n".into()])?;
    let x = network.add_input("x", DataType::Float32, &[1.into()])?;
    let present = network.add_concatenation(&[&past, &x], 0)?;
    network.mark_output(&present, "present")?;
    let mut config = quick();
    config.states.push(State { input: "past".into(), output: "present".into() });
    let states = config.states.clone();
    let plan = builder().build(network, config).await?;
    assert_eq!(plan.states(), states);

    let (context, stream) = (load(&plan).create_context()?, Stream::new(Device::auto())?);
    let mut bindings = uploaded(&stream, [("past", floats([4], &[0.0; 4]))]);
    for length in 0..3 {
        bindings.insert("x", stream.upload(floats([1], &[10.0 + length as f32])).await?);
        bindings.set_state_length("past", length);
        bindings = context.enqueue(bindings, &stream).await?;
    }
    assert_eq!(values(&downloaded(&stream, &mut bindings, "past")), [10.0, 11.0, 12.0, 0.0]);
    Ok(())
}

#[tokio::test]
async fn profiles_are_chosen_or_named_and_steps_are_timed() -> Result<()> {
    let profile = |opt| OptimizationProfile::new().with("ids", &[1], &[opt], &[2 * opt]);
    let config = quick().with_profile(profile(1)).with_profile(profile(16));
    let plan = builder().build(lookup(), config).await?;
    assert_eq!(plan.profiles(), [profile(1), profile(16)]);
    let (context, stream) = (load(&plan).create_context()?, Stream::new(Device::auto())?);
    let bindings = context.enqueue(uploaded(&stream, lookup_inputs(&[0; 9], 1.0)), &stream).await?;
    assert_eq!(context.profile().await?, 1);
    context.set_profile(Some(0)).await?;
    assert_refused(context.enqueue(bindings, &stream).await, "outside profile 0");
    assert_refused(context.set_profile(Some(2)).await, "no profile 2");

    let (sender, times) = mpsc::channel();
    context.set_profiler(Some(Box::new(move |time| sender.send(time).unwrap()))).await?;
    context.run(lookup_inputs(&[0], 1.0)).await?;
    context.set_profiler(None).await?;
    assert!(times.iter().any(|time| time.operations.contains("gather")));
    Ok(())
}

#[tokio::test]
async fn inner_tensors_are_watched_or_marked() -> Result<()> {
    let engine = engine(products());
    let (context, middle) = (engine.create_context()?, engine.watchable_tensors()?.remove(0).name);
    let (sender, seen) = mpsc::channel();
    let watcher = Box::new(move |name, value| sender.send((name, value)).unwrap());
    context.set_watcher(Some(watcher), &[&middle]).await?;
    assert_refused(context.set_watcher(Some(Box::new(|_, _| ())), &["absent"]).await, "stores no");
    context.run(rows_of_four(1)).await?;
    let seen: Vec<_> = seen.try_iter().collect();
    assert_eq!((seen.len(), &seen[0].0, values(&seen[0].1)), (1, &middle, &[2.0; 64][..]));

    let mut network = products();
    network.mark_all_outputs()?;
    network.unmark_output("y")?;
    assert_eq!(network.outputs()?.len(), 4);
    network.set_outputs(&[&middle])?;
    assert_eq!(values(&run(&crate::small::engine(network), rows_of_four(1))[&middle]), [2.0; 64]);
    Ok(())
}

#[tokio::test]
async fn contexts_take_turns_in_one_memory() -> Result<()> {
    let engine = engine(products());
    let bytes = engine.needed_memory_bytes(&[("x", &[64, 64])])? as i64;
    let memory =
        Arc::new(Mutex::new(DeviceBuffer::new(engine.device(), DataType::Uint8, [bytes])?));
    let contexts = [engine.create_context()?, engine.create_context()?];
    for context in &contexts {
        context.set_memory(Some(memory.clone())).await?;
    }
    for run in (0..20).map(|i| contexts[i % 2].run(rows_of_four(64))).collect::<Vec<_>>() {
        assert_eq!(values(&run.await?["y"]), [1.0; 64 * 64]);
    }
    *memory.lock().unwrap() = DeviceBuffer::new(engine.device(), DataType::Uint8, [256])?;
    assert!(contexts[0].run(rows_of_four(64)).await.is_err());

    contexts[0].set_memory(None).await?;
    contexts[0].run(rows_of_four(64)).await?;
    assert!(contexts[0].memory_bytes().await? >= bytes as usize);
    contexts[0].fit_memory().await?;
    assert_eq!(contexts[0].memory_bytes().await?, 0);
    Ok(())
}

#[derive(Default)]
struct Pool(Mutex<HashMap<usize, DeviceBuffer>>);

unsafe impl Allocator for Pool {
    fn allocate(&self, bytes: usize) -> Option<NonNull<u8>> {
        let buffer = DeviceBuffer::new(Device::auto(), DataType::Uint8, [bytes as i64]).ok()?;
        let memory = NonNull::new(buffer.as_ptr().cast());
        self.0.lock().unwrap().insert(buffer.as_ptr() as usize, buffer);
        memory
    }

    unsafe fn deallocate(&self, memory: NonNull<u8>, _: usize) {
        self.0.lock().unwrap().remove(&(memory.as_ptr() as usize));
    }
}

#[tokio::test]
async fn an_allocator_gets_all_its_memory_back() -> Result<()> {
    let pool = Arc::new(Pool::default());
    let plan = builder().build(products(), quick()).await?;
    let context =
        Engine::with_allocator(&plan, Device::auto(), pool.clone()).await?.create_context()?;
    assert_eq!(values(&context.run(rows_of_four(8)).await?["y"]), [1.0; 8 * 64]);
    assert!(!pool.0.lock().unwrap().is_empty());
    drop(context);
    let start = Instant::now();
    while Arc::strong_count(&pool) > 1 {
        assert!(start.elapsed() < Duration::from_secs(60));
        tokio::task::yield_now().await;
    }
    assert!(pool.0.lock().unwrap().is_empty());
    Ok(())
}
