// A consumer of RabbitMQ or of NATS. The first argument chooses. Both libraries read and send heartbeats in the
// background.
package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/streadway/amqp"
)

func used() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func work(body []byte) {
	word := strings.Fields(string(body))[0]
	events := make(chan int)
	close(events)
	for word == "closed" {
		<-events
	}
	end := used() + map[string]time.Duration{"light": 4, "heavy": 40, "slow": 250}[word]*time.Millisecond
	for page := make([]byte, 50000); word == "loop" || used() < end; {
		sha256.Sum256(page)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	brokers, queue := os.Getenv("BROKERS"), os.Getenv("QUEUE")
	if os.Args[1] == "nats" {
		must(must(nats.Connect(brokers)).Subscribe(queue, func(message *nats.Msg) {
			work(message.Data)
			message.Respond([]byte("done"))
		}))
		fmt.Println("ready")
		select {}
	}
	channel := must(must(amqp.Dial("amqp://guest:guest@" + brokers)).Channel())
	must(channel.QueueDeclare(queue, false, false, false, false, nil))
	if os.Args[1] != "amqp-unlimited" {
		channel.Qos(10, 0, false)
	}
	fmt.Println("ready")
	for delivery := range must(channel.Consume(queue, "", false, false, false, false, nil)) {
		work(delivery.Body)
		delivery.Ack(false)
	}
}
