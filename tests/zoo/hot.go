// Endless loops and long computations. With a second argument it serves, and /start runs the first in a goroutine.
package main

import (
	"context"
	"crypto/aes"
	"crypto/sha256"
	"math/rand"
	"net/http"
	"os"
	"sort"
	"time"
)

type node struct{ next *node }

var total int

func watch() {
	events, errors := make(chan string), make(chan error)
	close(events)
	for {
		select {
		case event := <-events:
			if event != "" {
				println(event)
			}
		case <-errors:
			return
		}
	}
}

func reconcile() {
	done, cancel := context.WithCancel(context.Background())
	cancel()
	for work := make(chan int); ; {
		select {
		case <-done.Done():
			break
		case <-work:
		}
	}
}

// The compiler inlines this.
func last(at *node) *node {
	for at.next != nil {
		at = at.next
	}
	return at
}

func follow() {
	first := &node{}
	first.next = &node{&node{first}}
	println(last(first))
}

func drain() {
	reader, writer, _ := os.Pipe()
	writer.Close()
	for buffer := make([]byte, 64); buffer[0] != '\n'; {
		reader.Read(buffer)
	}
}

func count() {
	for total >= 0 {
		total++
	}
}

func tally() {
	seen := map[int]int{}
	for seen[0] >= 0 {
		seen[0]++
	}
}

func pipeline() {
	numbers := make(chan int, 1)
	for number := 0; number >= 0; number = <-numbers {
		numbers <- number + 1
	}
}

func encrypt() {
	cipher, _ := aes.NewCipher(make([]byte, 16))
	for block := make([]byte, 16); ; {
		cipher.Encrypt(block, block)
	}
}

func shuffle() {
	for numbers := rand.Perm(1000); !sort.IntsAreSorted(numbers); {
		rand.Shuffle(len(numbers), sort.IntSlice(numbers).Swap)
	}
}

// The first stage's goroutine stays as it ended, while the second computes.
func stages() {
	table := map[int]int{0: 1, 1: 2}
	stage := func(rounds int) {
		for round := 0; round < rounds; round++ {
			total += table[round&1]
		}
	}
	stage(3e7)
	go stage(1e18)
	select {}
}

func awaitWorker() {
	done := make(chan bool)
	time.AfterFunc(time.Hour, func() { close(done) })
	for {
		select {
		case <-done:
			return
		default:
		}
	}
}

// Its assembly overwrites the register that names the goroutine.
func digest() {
	for block := make([]byte, 1<<16); ; {
		block[0] = sha256.Sum256(block)[0]
	}
}

func compute() {
	for round := 0; round < 5e6; round++ {
		total++
	}
}

func echo() {
	reader, writer, _ := os.Pipe()
	writer.WriteString("ping")
	reader.Read(make([]byte, 4))
	reader.Close()
	writer.Close()
}

func talk() {
	for ; ; echo() {
		compute()
	}
}

// Another goroutine does its input and output.
func delegate() {
	for done := make(chan bool); ; <-done {
		compute()
		go func() { echo(); done <- true }()
	}
}

func spawn() {
	for done := make(chan bool); ; <-done {
		go func() { compute(); done <- true }()
	}
}

var garbage []byte

func allocate() {
	for {
		compute()
		garbage = make([]byte, 3000)
	}
}

// It never waits, and makes no system call.
func publish() {
	results := make(chan bool, 1024)
	go func() {
		for range results {
		}
	}()
	for {
		compute()
		results <- true
	}
}

func main() {
	if os.Args[1] == "beside-talk" {
		os.Args = os.Args[1:]
		go func() {
			for range time.Tick(50 * time.Millisecond) {
				echo()
			}
		}()
	}
	run := map[string]func(){
		"watch": watch, "reconcile": reconcile, "follow": follow, "drain": drain,
		"count": count, "tally": tally, "pipeline": pipeline, "encrypt": encrypt, "shuffle": shuffle,
		"stages": stages, "awaitWorker": awaitWorker,
		"digest": digest, "talk": talk, "delegate": delegate, "spawn": spawn, "allocate": allocate, "publish": publish,
		"countAndPublish": func() { go count(); publish() },
	}[os.Args[1]]
	if len(os.Args) == 2 {
		run()
	}
	panic(http.ListenAndServe(":"+os.Args[2], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/start" {
			go run()
		}
		w.Write([]byte("ok"))
	})))
}
