fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto/nacos.proto");
    let schema = protox::compile(["nacos.proto"], ["../../proto"])?;
    let config = tonic_prost_build::configure().build_client(false).build_server(false);
    Ok(config.bytes(".Body").bytes(".Payload").compile_fds(schema)?)
}
