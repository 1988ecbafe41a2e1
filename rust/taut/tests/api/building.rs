use std::sync::{Arc, Mutex};
use std::{env, fs, process};

use taut::*;

use crate::small::*;

#[test]
fn every_layer_computes_what_it_says() -> Result<()> {
    let mut network = Network::new()?;
    let x = network.add_input("x", DataType::Float32, &[1, 1, 2, 2].map(Size::from))?;
    let two = network.add_constant(&floats([1, 1, 1, 1], &[2.0]), None)?;
    let one = network.add_constant(&floats([1], &[1.0]), None)?;
    let mut window = Window::default();
    window.padding_after = vec![0, 1];
    let convolved = network.add_convolution(&x, &two, Some(&one), &window, 1)?;
    assert_eq!(network.info(&convolved)?.shape, [1, 1, 2, 3]);
    let pooled = network.add_pooling(&convolved, Pooling::Max, &[2, 1], &Window::default())?;
    let square = network.add_reshape(&x, &[2, -1])?;
    let turned = network.add_transpose(&square, &[1, 0])?;
    let joined = network.add_concatenation(&[&square, &turned], 1)?;
    let scale = network.add_constant(&floats([2], &[3.0, 3.0]), None)?;
    let normal = network.add_layer_normalization(&square, &scale, None, -1, 0.0)?;
    let nothing = network.add_element_wise(&square, &square, ElementWise::Subtract)?;
    let even = network.add_softmax(&nothing, 0)?;
    let equation = [("equation", "ij->i".into())];
    let sums = network.add_operator("Einsum", &[Some(&square)], &equation, 1)?.remove(0);
    let most = network.add_operator("Constant", &[], &[("value", floats([], &[2.5]).into())], 1)?;
    let clipped =
        network.add_operator("Clip", &[Some(&x), None, Some(&most[0])], &[], 1)?.remove(0);

    let expected: [(_, &[f32]); 6] = [
        (pooled, &[7.0, 9.0, 1.0]),
        (joined, &[1.0, 2.0, 1.0, 3.0, 3.0, 4.0, 2.0, 4.0]),
        (normal, &[-3.0, 3.0, -3.0, 3.0]),
        (even, &[0.5; 4]),
        (sums, &[3.0, 7.0]),
        (clipped, &[1.0, 2.0, 2.5, 2.5]),
    ];
    for (number, (value, _)) in expected.iter().enumerate() {
        network.mark_output(value, &number.to_string())?;
    }
    assert_eq!((network.find("x"), network.find("absent")), (Some(x), None));
    assert_eq!(network.outputs()?.len(), 6);
    let outputs = run(&engine(network), [("x", floats([1, 1, 2, 2], &[1.0, 2.0, 3.0, 4.0]))]);
    for (got, (_, wanted)) in outputs.values().zip(expected) {
        assert_eq!(values(got).len(), wanted.len());
        assert!(
            values(got).iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-5),
            "{:?}",
            values(got)
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_partition_hands_out_what_is_not_excluded() -> Result<()> {
    let mut options = PartitionOptions::default();
    let whole = Partition::parse_onnx(negation(), options.clone()).await?;
    assert_eq!(whole.subgraphs()[0].outputs, ["y"]);
    let outputs = run(&engine(whole.network(0)?), [("x", floats([2], &[1.0, -2.0]))]);
    assert_eq!(values(&outputs["y"]), [-1.0, 2.0]);

    options.excluded.push("Neg".into());
    let none = Partition::parse_onnx(negation(), options).await?;
    assert_eq!(none.nodes()[0].reason.as_deref(), Some("it is excluded"));
    assert_refused(none.network(0), "no subgraph 0");
    Ok(())
}

#[tokio::test]
async fn a_plan_with_collectives_knows_its_ranks() -> Result<()> {
    let mut network = Network::new()?;
    let x = network.add_input("x", DataType::Float32, &[2.into()])?;
    let gather = |network: &mut Network| {
        network.add_collective(&x, Collective::AllGather, Default::default())
    };
    assert_refused(gather(&mut network), "number of ranks");
    network.set_ranks(3)?;
    let y = gather(&mut network)?;
    network.mark_output(&y, "y")?;
    let plan = builder().build(network, quick()).await?;
    assert_eq!((plan.ranks(), &plan.outputs()[0].shape[..]), (3, &[6][..]));
    let context = load(&plan).create_context()?;
    assert_refused(context.run([("x", floats([2], &[1.0, 2.0]))]).await, "communicator");
    Ok(())
}

fn field(number: u8, body: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, body.len() as u8], body].concat()
}

/// ONNX's encoding of "y = Neg(x)", where x is float[2].
fn negation() -> Vec<u8> {
    negation_with(&[])
}

/// The same, with more fields of the graph.
fn negation_with(more: &[u8]) -> Vec<u8> {
    let pair = field(1, &[&[8, 1][..], &field(2, &field(1, &[8, 2]))].concat());
    let port = |name: &[u8]| [field(1, name), field(2, &pair)].concat();
    let node = [field(1, b"x"), field(2, b"y"), field(4, b"Neg")].concat();
    let graph = [field(1, &node), field(11, &port(b"x")), field(12, &port(b"y"))].concat();
    [vec![8, 9], field(7, &[&graph, more].concat()), field(8, &[16, 18])].concat()
}

#[tokio::test]
async fn an_input_with_a_default_is_optional() -> Result<()> {
    let elements = [1_f32.to_le_bytes(), 2_f32.to_le_bytes()].concat();
    let default = [vec![8, 2, 16, 1], field(8, b"x"), field(9, &elements)].concat();
    let model = negation_with(&field(5, &default));
    let given = || [("x", floats([2], &[3.0, 4.0]))];

    let network = Network::parse_onnx(model.clone()).await?;
    assert_eq!((network.inputs()?.len(), network.optional_inputs()?[0].name.as_str()), (0, "x"));
    let profile = OptimizationProfile::new().with("x", &[2], &[2], &[2]);
    let plan = builder().build(network, quick().with_profile(profile)).await?;
    let kept = load(&plan);
    assert_eq!((plan.optional_inputs(), kept.optional_inputs()), (plan.inputs(), plan.inputs()));
    assert_eq!(values(&run(&kept, given())["y"]), [-3.0, -4.0]);
    assert_eq!(values(&run(&kept, [])["y"]), [-1.0, -2.0]);

    let folded = engine(Network::parse_onnx(model).await?).create_context()?;
    assert_refused(folded.run(given()).await, "give its shape when you build");
    Ok(())
}

#[tokio::test]
async fn a_model_goes_from_onnx_through_files() -> Result<()> {
    let folder = env::temp_dir().join(format!("taut-rust-{}", process::id()));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("model.onnx"), negation()).unwrap();
    let network = Network::read_onnx(folder.join("model.onnx")).await?;
    assert_eq!(network.inputs()?, Network::parse_onnx(negation()).await?.inputs()?);

    let mut config = BuilderConfig::new(Precision::Fp16);
    config.io_type = Some(DataType::Float16);
    config.timing_cache = Some(folder.join("cache"));
    let plan =
        Plan::deserialize(builder().build_serialized_network(network, config).await?).await?;
    plan.save(folder.join("plan")).await?;
    let plan = Plan::load(folder.join("plan")).await?;
    assert_eq!(plan.serialize().await?, fs::read(folder.join("plan")).unwrap());
    assert_eq!(
        (plan.precision(), plan.inputs()[0].data_type),
        (Precision::Fp16, DataType::Float16)
    );
    assert_eq!(plan.targets(), [Device::auto().info()?.architecture]);
    let outputs = run(&load(&plan), [("x", floats([2], &[1.0, -2.0]).cast(DataType::Float16)?)]);
    assert_eq!(values(&outputs["y"].cast(DataType::Float32)?), [-1.0, 2.0]);

    let mut config = quick();
    config.targets = vec!["cpu".into()];
    assert!(builder().retarget(&plan, config).await?.targets().contains(&"cpu".into()));
    assert_eq!(Plan::load(folder.join("absent")).await.unwrap_err().code(), ErrorCode::Io);
    assert_eq!(Plan::deserialize(negation()).await.unwrap_err().code(), ErrorCode::InvalidPlan);
    assert_eq!(Network::parse_onnx("junk").await.unwrap_err().code(), ErrorCode::InvalidModel);
    fs::remove_dir_all(folder).unwrap();
    Ok(())
}

#[tokio::test]
async fn weights_are_stripped_and_refitted() -> Result<()> {
    let (network, mut config) = (Arc::new(lookup()), quick());
    config.refittable = true;
    let plan = builder().build(network.clone(), config).await?.strip_weights().await?;
    assert!(plan.is_stripped() && plan.weights()[0].name == "table");
    let y = |plan: Plan| run(&load(&plan), lookup_inputs(&[3], 1.0)).remove("y").unwrap();
    assert_eq!(values(&y(plan.refit([("table", floats([100, 2], &[9.0; 200]))]).await?)), [9.0; 2]);
    assert_eq!(values(&y(plan.refit_from(network).await?)), [3.0, -3.0]);
    Ok(())
}

#[tokio::test]
async fn an_iterator_calibrates_and_progress_is_told() -> Result<()> {
    let told = Arc::new(Mutex::new(Vec::new()));
    let (phases, mut config) = (told.clone(), quick());
    config.precision = Precision::Int8;
    config.progress = Some(Box::new(move |progress| {
        phases.lock().unwrap().push(progress.phase);
        true
    }));
    let batch = |rows| rows_of_four(rows).map(|(name, x)| (name.into(), x)).into();
    config.calibration.batches = Some(Box::new((1..4).map(batch)));
    let plan = builder().build(products(), config).await?;
    assert!(told.lock().unwrap().contains(&"calibrating".into()));
    assert!(values(&run(&load(&plan), rows_of_four(2))["y"])
        .iter()
        .all(|y| (y - 1.0).abs() < 0.02));

    let mut config = BuilderConfig::new(Precision::Int8);
    config.calibration.batches = Some(Box::new([Tensors::new()].into_iter()));
    assert_refused(builder().build(products(), config).await, "batch is empty");
    Ok(())
}

#[test]
fn a_snippet_is_an_operator() -> Result<()> {
    register_elementwise("test.Triple", "y = 3 * x;", 1)?;
    let mut network = Network::new()?;
    let x = network.add_input("x", DataType::Float32, &[2.into()])?;
    let y = network.add_operator("test.Triple", &[Some(&x)], &[], 1)?;
    network.mark_output(&y[0], "y")?;
    assert_eq!(values(&run(&engine(network), [("x", floats([2], &[1.0, 2.0]))])["y"]), [3.0, 6.0]);
    assert_refused(unsafe { load_plugins("absent.so") }, "cannot load plugin library");
    Ok(())
}

#[test]
fn mistakes_are_explained() {
    let mut network = lookup();
    let ids = network.find("ids").unwrap();
    assert_refused(network.add_reshape(&ids, &[-1, -1]), "-1");
    assert_refused(network.mark_output(&ids, "a\0b"), "null character");
    let mut window = Window::default();
    (window.strides, window.padding) = (vec![1], vec![0, 0]);
    assert_refused(network.add_pooling(&ids, Pooling::Max, &[1], &window), "differ in length");

    let uneven = OptimizationProfile::new().with("ids", &[1], &[1, 2], &[4]);
    assert_refused(builder().build(network, quick().with_profile(uneven)).wait(), "differ in rank");
    let mut config = quick();
    config.progress = Some(Box::new(|_| false));
    assert_eq!(builder().build(lookup(), config).wait().unwrap_err().code(), ErrorCode::Cancelled);
}
