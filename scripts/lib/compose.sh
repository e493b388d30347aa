# shellcheck shell=bash
# Runs docker-compose.yml for a test: under its own name, on its own address, and with a binary
# built on this machine. Source it after setup.sh.

compose_project=raftconf-test-$$
export CLUSTER_HOST=127.$((RANDOM % 254 + 1)).$((RANDOM % 256)).1
export COMPOSE_PROJECT_NAME=$compose_project COMPOSE_FILE=docker-compose.yml:cluster/compose.prebuilt.yml

docker_answers() {
    docker info >/dev/null 2>&1
}

compose() {
    "${compose_command[@]}" "$@"
}

# The binary needs this machine's C library, so the base image is made of this machine's release.
need_base_image() {
    local release root
    # shellcheck source=/dev/null
    release=$(. /etc/os-release && echo "${UBUNTU_CODENAME:-$VERSION_CODENAME}")
    export RUNTIME_IMAGE=raftconf-base:$release
    ! docker image inspect "$RUNTIME_IMAGE" >/dev/null 2>&1 || return 0
    need_packages debootstrap
    may_be_root || fail "a base image is missing. Run this, and then this script again:
  root=\$(mktemp -d) && sudo debootstrap --variant=minbase $release \$root/image &&
    sudo tar -C \$root/image -c . | docker import - $RUNTIME_IMAGE && sudo rm -rf \$root"
    say "Making the image $RUNTIME_IMAGE"
    root=$(mktemp -d)
    as_root debootstrap --variant=minbase "$release" "$root/image" >/dev/null
    as_root tar -C "$root/image" -c . | docker import - "$RUNTIME_IMAGE" >/dev/null
    as_root rm -rf "$root"
}

# Builds the images around a binary, and removes all that Compose has made when the script ends.
prepare_compose() {
    compose_command=(docker compose)
    if ! docker compose version >/dev/null 2>&1; then
        command -v docker-compose >/dev/null || need_packages docker-compose
        compose_command=(docker-compose)
    fi
    need_base_image
    trap remove_compose EXIT

    local library
    mkdir -p cluster/prebuilt/{bin,lib}
    install --strip "$1" cluster/prebuilt/bin/raftconf
    # Built with the tests, the binary also links the OpenSSL that the Rust SDK asks for.
    for library in $(ldd "$1" | awk '$3 ~ "^/" && ($3 !~ "^(/usr)?/lib" || $1 ~ "^lib(ssl|crypto)") { print $3 }'); do
        cp --dereference "$library" cluster/prebuilt/lib/
    done
    say "Building the images"
    compose build --quiet
}

remove_compose() {
    (($? == 0)) || compose logs --no-color --tail 30
    compose down --volumes --rmi local --timeout 1
    rm -rf cluster/prebuilt/{bin,lib}
}

is_healthy() {
    [[ $(docker inspect --format '{{.State.Health.Status}}' "$(compose ps --quiet "$1")") == healthy ]]
}

compose_up() {
    local node
    compose up --detach
    for node in n1 n2 n3; do
        wait_for "$node to be healthy" is_healthy "$node"
    done
}
