// This program drives the Go SDK that speaks gRPC, by the protocol of ../../README.md.
package main

import (
	"fmt"

	"github.com/nacos-group/nacos-sdk-go/v2/clients"
	"github.com/nacos-group/nacos-sdk-go/v2/common/constant"
	"github.com/nacos-group/nacos-sdk-go/v2/vo"

	"raftconf/clients/protocol"
)

func main() {
	protocol.Serve(connect)
}

func connect(given protocol.Arguments) (protocol.Runner, error) {
	settings := constant.ClientConfig{
		Username:            given.Username,
		Password:            given.Password,
		ContextPath:         given.ContextPath,
		AppConnLabels:       given.Labels,
		CacheDir:            given.Dir,
		LogDir:              given.Dir,
		NotLoadCacheAtStart: true,
		TimeoutMs:           10000,
	}
	if given.TLS.CaFile != "" {
		settings.TLSCfg = constant.TLSConfig{Appointed: true, Enable: true, CaFile: given.TLS.CaFile}
	}
	var servers []constant.ServerConfig
	for _, server := range given.Servers {
		servers = append(servers, constant.ServerConfig{
			Scheme: server.Scheme, IpAddr: server.Host, Port: server.Port, ContextPath: given.ContextPath,
		})
	}
	all := vo.NacosClientParam{ClientConfig: &settings, ServerConfigs: servers}
	if given.Naming {
		return connectNaming(all, given.Group)
	}
	client, err := clients.NewConfigClient(all)
	return func(command protocol.Command) (any, error) {
		config := vo.ConfigParam{DataId: command.DataID, Group: given.Group, Content: command.Content, CasMd5: command.Md5}
		switch command.Do {
		case "get":
			return client.GetConfig(config)
		case "publish", "compare_and_set":
			return client.PublishConfig(config)
		case "remove":
			return client.DeleteConfig(config)
		case "listen":
			config.OnChange = protocol.Heard
			return true, client.ListenConfig(config)
		}
		return nil, fmt.Errorf("there is no command %q", command.Do)
	}, err
}
