fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto/peer.proto");
    let schema = protox::compile(["peer.proto"], ["../../proto"])?;
    let config = tonic_prost_build::configure()
        .bytes(".raftconf.peer.AppendRequest")
        .bytes(".raftconf.peer.ForwardedProposal")
        .bytes(".raftconf.peer.ProposeRequest")
        .bytes(".raftconf.peer.Encoded");
    Ok(config.compile_fds(schema)?)
}
