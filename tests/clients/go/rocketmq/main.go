// This program sends a message through RocketMQ's Go client, and waits until it receives that.
package main

import (
	"context"
	"fmt"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"raftconf/clients/protocol"
)

const tag = "go"

func main() {
	protocol.Serve(func(given protocol.Arguments) (protocol.Runner, error) {
		var servers []string
		for _, server := range given.Servers {
			servers = append(servers, fmt.Sprintf("%s:%d", server.Host, server.Port))
		}
		return func(command protocol.Command) (any, error) {
			return exchange(primitive.NewPassthroughResolver(servers), command.Service, command.Content)
		}, nil
	})
}

func exchange(servers primitive.NsResolver, topic, content string) (string, error) {
	sender, err := rocketmq.NewProducer(producer.WithNsResolver(servers))
	if err != nil {
		return "", err
	}
	if err = sender.Start(); err != nil {
		return "", err
	}
	if _, err = sender.SendSync(context.Background(), primitive.NewMessage(topic, []byte(content)).WithTag(tag)); err != nil {
		return "", err
	}
	return receive(servers, topic)
}

func receive(servers primitive.NsResolver, topic string) (string, error) {
	receiver, err := rocketmq.NewPushConsumer(consumer.WithNsResolver(servers), consumer.WithGroupName("go"),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	if err != nil {
		return "", err
	}
	received := make(chan string)
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: tag}
	err = receiver.Subscribe(topic, selector, func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		received <- string(messages[0].Body)
		return consumer.ConsumeSuccess, nil
	})
	if err != nil {
		return "", err
	}
	if err = receiver.Start(); err != nil {
		return "", err
	}
	return <-received, nil
}
