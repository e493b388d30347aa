package main

import (
	"fmt"

	"github.com/nacos-group/nacos-sdk-go/v2/clients"
	"github.com/nacos-group/nacos-sdk-go/v2/model"
	"github.com/nacos-group/nacos-sdk-go/v2/vo"

	"raftconf/clients/protocol"
)

func connectNaming(settings vo.NacosClientParam, group string) (protocol.Runner, error) {
	client, err := clients.NewNamingClient(settings)
	return func(command protocol.Command) (any, error) {
		switch command.Do {
		case "register":
			return client.RegisterInstance(vo.RegisterInstanceParam{
				ServiceName: command.Service, GroupName: group, Ip: command.IP, Port: command.Port,
				Weight: 1, Enable: true, Healthy: true, Ephemeral: true,
			})
		case "deregister":
			return client.DeregisterInstance(vo.DeregisterInstanceParam{
				ServiceName: command.Service, GroupName: group, Ip: command.IP, Port: command.Port, Ephemeral: true,
			})
		case "subscribe":
			return true, client.Subscribe(&vo.SubscribeParam{
				ServiceName: command.Service, GroupName: group, SubscribeCallback: report,
			})
		case "services":
			page, err := client.GetAllServicesInfo(vo.GetAllServiceInfoParam{GroupName: group, PageNo: 1, PageSize: 50})
			return page.Doms, err
		}
		return nil, fmt.Errorf("there is no command %q", command.Do)
	}, err
}

func report(instances []model.Instance, _ error) {
	var ports []uint64
	for _, instance := range instances {
		if instance.Healthy {
			ports = append(ports, instance.Port)
		}
	}
	protocol.HeardPorts(ports)
}
