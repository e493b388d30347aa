// Package protocol has the arguments, input and output of a client program. See ../../README.md.
package protocol

import (
	"encoding/json"
	"log"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Arguments are those of the command line.
type Arguments struct {
	Servers     []Server `json:"-"`
	Group       string   `json:"-"`
	Dir         string   `json:"-"`
	Username    string
	Password    string
	ContextPath string `json:"context_path"`
	Naming      bool
	Labels      map[string]string
	TLS         struct {
		CaFile string `json:"ca_file"`
	}
}

// Server is the HTTP address of one node.
type Server struct {
	Scheme string
	Host   string
	Port   uint64
}

// Command is one line of input.
type Command struct {
	Do      string
	DataID  string `json:"data_id"`
	Content string
	Md5     string
	Service string
	IP      string
	Port    uint64
}

// Runner carries out a command.
type Runner func(Command) (any, error)

var (
	output   = json.NewEncoder(os.Stdout)
	speaking sync.Mutex
)

// Serve starts a client, and runs commands until the input ends.
func Serve(connect func(Arguments) (Runner, error)) {
	// The SDKs print to it.
	os.Stdout = os.Stderr
	run, err := connect(arguments())
	answer("connected", err)
	for input := json.NewDecoder(os.Stdin); err == nil && input.More(); {
		var command Command
		must(input.Decode(&command))
		answer(run(command))
	}
}

// Heard is a listener of both SDKs.
func Heard(_, _, _, content string) {
	say("heard", content)
}

// HeardPorts reports the healthy instances that a subscriber was told of.
func HeardPorts(ports []uint64) {
	var texts []string
	for _, port := range slices.Sorted(slices.Values(ports)) {
		texts = append(texts, strconv.FormatUint(port, 10))
	}
	say("heard", strings.Join(texts, ","))
}

func arguments() Arguments {
	given := Arguments{Group: os.Args[2], Dir: os.Args[3]}
	must(json.Unmarshal([]byte(os.Args[4]), &given))
	for _, address := range strings.Split(os.Args[1], ",") {
		if !strings.Contains(address, "://") {
			address = "http://" + address
		}
		parsed, err := url.Parse(address)
		must(err)
		port, err := strconv.ParseUint(parsed.Port(), 10, 16)
		must(err)
		given.Servers = append(given.Servers, Server{parsed.Scheme, parsed.Hostname(), port})
	}
	return given
}

func answer(result any, err error) {
	if err != nil {
		say("error", err.Error())
	} else {
		say("result", result)
	}
}

func say(key string, value any) {
	speaking.Lock()
	defer speaking.Unlock()
	must(output.Encode(map[string]any{key: value}))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
