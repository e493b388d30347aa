# shellcheck shell=bash
# Builds the programs of tests/clients. Source it after setup.sh.

# Builds the versions of this age, current or rocketmq. With ALL_CLIENTS set, it adds the older ones. Sets $TEST_CLIENTS.
need_clients() {
    # shellcheck disable=SC2154 # From setup.sh.
    export TEST_CLIENTS=$cache/clients
    local sources program version age more folder
    need_client_tools
    sources=$(find tests/clients scripts/lib/clients.sh -type f ! -name '*.md' ! -name '*.py*' -print0 | sort -z | xargs -0 cat | md5sum)
    while IFS=$'\t' read -r -u 3 program version age more; do
        [[ $age == "$1" || ($age == older && -n ${ALL_CLIENTS:-}) ]] || continue
        folder=$TEST_CLIENTS/$program-$version
        [[ $(cat "$folder/sources" 2>/dev/null) != "$sources" ]] || continue
        say "Building the client $program $version"
        mkdir -p "$folder"
        case $program in
        go-*) build_go_client "$program" "$version" "$folder" ;;
        node) build_node_client "$version" "$folder" ;;
        *) build_java_client "$program" "$version" "$folder" "$more" ;;
        esac
        echo "$sources" >"$folder/sources"
    done 3<tests/clients/versions.tsv
}

need_client_tools() {
    command -v javac >/dev/null || need_packages default-jdk-headless
    command -v mvn >/dev/null || need_packages maven
    command -v npm >/dev/null || need_packages npm
    command -v go >/dev/null || fail "go is not on PATH. Install Go 1.24 or later"
}

# Sets $eslint. Its settings are copied beside it, where they find its packages.
need_eslint() {
    # shellcheck disable=SC2034 # For the caller.
    eslint=$cache/eslint/node_modules/.bin/eslint
    mkdir -p "$cache/eslint"
    cp eslint.config.mjs "$cache/eslint"
    npm install --prefix "$cache/eslint" --ignore-scripts --no-audit --no-fund --loglevel error eslint@9 @eslint/js@9 globals@16 >&2
}

# The JVM's quick compiler and simple collector halve the CPU time of a short run.
jvm_options='-XX:TieredStopAtLevel=1 -XX:+UseSerialGC'

maven() {
    MAVEN_OPTS=$jvm_options mvn --batch-mode --quiet --file tests/clients/java/pom.xml "$@" >&2
}

# build_java_client PROGRAM VERSION FOLDER OPTIONS
build_java_client() {
    local more api=$3 sources
    read -r -a more <<<"$4"
    if [[ $(cat "$3/pom" 2>/dev/null) != "$4$(<tests/clients/java/pom.xml)" ]]; then
        rm -rf "${3:?}/lib"
        maven --activate-profiles "$1" "-Dclient.version=$2" "${more[@]}" "-DoutputDirectory=$3/lib" \
            org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
        echo "$4$(<tests/clients/java/pom.xml)" >"$3/pom"
    fi
    # Older SDKs lack calls that the program has, so it is compiled against the current one.
    [[ $1 != java ]] || api=$TEST_CLIENTS/java-$(awk '$1 == "java" && $3 == "current" { print $2 }' tests/clients/versions.tsv)
    mapfile -t sources < <(find "tests/clients/java/src/"{protocol,"$1"} -name '*.java')
    rm -rf "$3/classes"
    javac -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -proc:none -parameters -Xlint:all,-classfile,-path -Werror \
        -d "$3/classes" -cp "$api/lib/*" "${sources[@]}"
    write_launcher "$3" "java $jvm_options -Xmx256m -Dfile.encoding=UTF-8 -cp \"\$here/classes:\$here/lib/*\" Main"
}

# build_go_client PROGRAM VERSION FOLDER
build_go_client() {
    grep -qE -- "-go(/v2)? v$2\$" tests/clients/go/go.mod || fail "tests/clients/go/go.mod does not require version $2"
    go build -C tests/clients/go -o "$3/run" "./${1#go-}"
}

# build_node_client VERSION FOLDER
build_node_client() {
    grep -qF "\"nacos\": \"$1\"" tests/clients/node/package.json || fail "tests/clients/node/package.json does not require version $1"
    cp tests/clients/node/* "$2"
    npm ci --prefix "$2" --ignore-scripts --no-audit --no-fund --loglevel error >&2
    write_launcher "$2" "node \"\$here/main.mjs\""
}

# write_launcher FOLDER COMMAND
write_launcher() {
    cat >"$1/run" <<END
#!/bin/sh
here=\$(dirname "\$0")
exec $2 "\$@"
END
    chmod +x "$1/run"
}
