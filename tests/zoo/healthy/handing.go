// A service whose hot goroutine leaves its input and output to others.
package main

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
)

var total uint64

//go:noinline
func price(rounds int) uint64 {
	sum := total
	for round := 0; round < rounds*400000; round++ {
		sum = sum*6364136223846793005 + sum>>7 + 1
	}
	total = sum
	return sum
}

// As for a WebSocket, one goroutine reads, one writes, and the handler is between them.
func session(w http.ResponseWriter, _ *http.Request) {
	connection, buffered, _ := w.(http.Hijacker).Hijack()
	in, out := make(chan string, 256), make(chan string, 256)
	go func() {
		for lines := bufio.NewScanner(buffered); lines.Scan(); {
			in <- lines.Text()
		}
		close(in)
	}()
	go func() {
		for message := range out {
			fmt.Fprintln(connection, message)
		}
	}()
	for message := range in {
		out <- fmt.Sprint(message, " ", price(40))
	}
}

func publish(http.ResponseWriter, *http.Request) {
	events := make(chan string, 1024)
	go func() {
		for event := range events {
			url := "http://" + os.Getenv("BROKERS") + ":4318"
			if response, err := http.Post(url, "text/plain", strings.NewReader(event)); err == nil {
				response.Body.Close()
			}
		}
	}()
	for {
		events <- fmt.Sprint("priced ", price(40))
	}
}

var hasJob atomic.Bool
var answers = make(chan bool, 1)

func pollMailbox() {
	for {
		if hasJob.Load() {
			hasJob.Store(false)
			answers <- true
		}
	}
}

func main() {
	quotes := make(chan chan uint64, 64)
	go func() {
		for answer := range quotes {
			answer <- price(20)
		}
	}()
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { w.Write(make([]byte, 200)) })
	http.HandleFunc("/session", session)
	http.HandleFunc("/publish", publish)
	http.HandleFunc("/lead", func(http.ResponseWriter, *http.Request) { go pollMailbox() })
	http.HandleFunc("/job", func(w http.ResponseWriter, _ *http.Request) {
		hasJob.Store(true)
		fmt.Fprintln(w, <-answers)
	})
	http.HandleFunc("/quote", func(w http.ResponseWriter, _ *http.Request) {
		answer := make(chan uint64, 1)
		quotes <- answer
		fmt.Fprintln(w, <-answer)
	})
	panic(http.ListenAndServe(":8080", nil))
}
