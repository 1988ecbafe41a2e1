//! Builds a small classifier, and serves requests of mixed sizes on four contexts at once.
//!
//!     cargo run --example serve [DEVICE]

use taut::{
    Activation, Bindings, Builder, BuilderConfig, DataType, Device, Engine, Network,
    OptimizationProfile, Plan, Precision, Stream, Tensor,
};

const FEATURES: i64 = 256;

/// Scores each feature by itself, so the best class is a row's largest feature.
fn classifier() -> taut::Result<Network> {
    let identity = (0..FEATURES * FEATURES).map(|i| f32::from(i % (FEATURES + 1) == 0)).collect();
    let mut network = Network::new()?; // or Network::read_onnx("model.onnx").await?
    let x = network.add_input("x", DataType::Float32, &["batch".into(), FEATURES.into()])?;
    let weights = network.add_constant(&Tensor::new([FEATURES, FEATURES], identity)?, None)?;
    let scores = network.add_matrix_multiply(&x, &weights)?;
    let scores = network.add_activation(&scores, Activation::Relu)?;
    let best = network.add_operator("ArgMax", &[Some(&scores)], &[("axis", 1.into())], 1)?;
    network.mark_output(&best[0], "class")?;
    Ok(network)
}

/// Returns how many rows were classified, and how many of those rightly.
async fn serve(engine: Engine, client: i64) -> taut::Result<(usize, usize)> {
    let (context, stream) = (engine.create_context()?, Stream::new(engine.device())?);
    let mut bindings = Bindings::new();
    bindings
        .insert("x", taut::DeviceBuffer::new(engine.device(), DataType::Float32, [64, FEATURES])?);
    let (mut rows, mut right) = (0, 0);
    for request in 0..100 {
        let classes: Vec<i64> =
            (0..=request % 64).map(|row| (client + 7 * row) % FEATURES).collect();
        let features =
            classes.iter().flat_map(|&hot| (0..FEATURES).map(move |i| f32::from(i == hot)));
        let x = Tensor::new([classes.len() as i64, FEATURES], features.collect())?;

        let input = stream.upload_into(x, bindings.remove("x").expect("it is bound")).await?;
        bindings.insert("x", input);
        bindings = context.enqueue(bindings, &stream).await?;
        let (answer, output) =
            stream.download(bindings.remove("class").expect("a run makes it")).await?;
        bindings.insert("class", output);

        rows += classes.len();
        right += answer.as_slice::<i64>()?.iter().zip(&classes).filter(|(a, b)| a == b).count();
    }
    Ok((rows, right))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device: Device = std::env::args().nth(1).as_deref().unwrap_or("auto").parse()?;
    let builder = Builder::new(device);
    let precision =
        if builder.platform_has_fast_fp16()? { Precision::Fp16 } else { Precision::Fp32 };
    let profile =
        OptimizationProfile::new().with("x", &[1, FEATURES], &[8, FEATURES], &[64, FEATURES]);
    let config = BuilderConfig::new(precision).with_profile(profile);
    let bytes = builder.build_serialized_network(classifier()?, config).await?;

    let engine = Engine::new(&Plan::deserialize(bytes).await?, device).await?;
    let clients: Vec<_> =
        (0..4).map(|client| tokio::spawn(serve(engine.clone(), client))).collect();
    for client in clients {
        let (rows, right) = client.await??;
        println!("{right} of {rows} rows are right, in {precision:?} on {}", device.info()?.name);
    }
    Ok(())
}
