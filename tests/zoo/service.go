// A service as people deploy one: HTTP on 8080, gRPC on 9090, a telemetry exporter, and with the argument "controller"
// a loop that reconciles the ConfigMap of its pod's name. A path, a method or the ConfigMap names the work to do.
package main

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/golang/protobuf/ptypes/empty"
	"google.golang.org/grpc"
)

type node struct{ next *node }

var total int
var kept [][]byte

func hash(millis int) {
	block := make([]byte, 1<<16)
	for round := 0; round < millis*6; round++ {
		block[0] = sha256.Sum256(block)[0]
	}
}

func post(body string) {
	if answer, err := http.Post("http://"+os.Getenv("BROKERS")+":4318", "text/plain", strings.NewReader(body)); err == nil {
		io.Copy(io.Discard, answer.Body)
		answer.Body.Close()
	}
}

func paginate() {
	for page := 1; page != 0; page += 2 {
		total += page
	}
}

func encodeForever() {
	for order := map[string]int{"id": 1}; ; order["id"]++ {
		json.Marshal(order)
	}
}

func follow(at *node) {
	for at.next != nil {
		at = at.next
	}
	println(at)
}

func watchClosed() {
	events, errors := make(chan string), make(chan error)
	close(events)
	for {
		select {
		case <-events:
		case <-errors:
			return
		}
	}
}

func redial() {
	for {
		if _, err := net.Dial("tcp", "127.0.0.1:9"); err == nil {
			return
		}
	}
}

// Other goroutines read its input and send its results.
func workOnBacklog() {
	jobs, results := make(chan int, 64), make(chan int, 64)
	go func() {
		for {
			jobs <- 40
		}
	}()
	go func() {
		for range results {
			post("done")
		}
	}()
	for millis := range jobs {
		hash(millis)
		results <- millis
	}
}

func repeat(step func()) func() {
	return func() {
		for {
			step()
		}
	}
}

var works = map[string]func(){
	"ok":       func() { kept = append(kept[len(kept)/100*99:], make([]byte, 200_000)) },
	"heavy":    func() { hash(40) },
	"slow":     func() { hash(250) },
	"loop":     paginate,
	"hash":     func() { hash(1e9) },
	"allocate": encodeForever,
	"log":      repeat(func() { log.Println("error: try again") }),
	"redial":   redial,
	"batch":    repeat(func() { hash(250); post("one more") }),
	"cycle":    func() { first := &node{}; first.next = &node{&node{first}}; go follow(first) },
	"channel":  func() { go watchClosed() },
	"solve":    func() { go paginate() },
	"backlog":  func() { go workOnBacklog() },
	"export":   func() { go repeat(func() { hash(250); log.Println("exported") })() },
	"poll":     func() { go repeat(func() { syscall.Nanosleep(&syscall.Timespec{Nsec: 1000}, nil) })() },
}

func work(name string) {
	if found := works[name]; found != nil {
		found()
	} else {
		works["ok"]()
	}
}

func serveRPC() {
	service := grpc.ServiceDesc{ServiceName: "zoo.Work", HandlerType: (*any)(nil)}
	for name := range works {
		name := name
		unary := func(_ any, _ context.Context, _ func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			work(name)
			return &empty.Empty{}, nil
		}
		stream := func(any, grpc.ServerStream) error { work(name); return nil }
		service.Methods = append(service.Methods, grpc.MethodDesc{MethodName: name, Handler: unary})
		service.Streams = append(service.Streams, grpc.StreamDesc{StreamName: "stream-" + name, Handler: stream, ServerStreams: true})
	}
	server := grpc.NewServer()
	server.RegisterService(&service, nil)
	listener, _ := net.Listen("tcp", ":9090")
	log.Fatal(server.Serve(listener))
}

// Each reconciliation ends with a patch, which the watch reports, so there is always a next one.
func control() {
	token, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/token")
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true}}
	ask := func(method, path, body string) io.ReadCloser {
		url := "https://" + os.Getenv("KUBERNETES_SERVICE_HOST") + "/api/v1/namespaces/zoo/configmaps" + path
		request, _ := http.NewRequest(method, url, strings.NewReader(body))
		request.Header = http.Header{"Authorization": {"Bearer " + string(token)}, "Content-Type": {"application/merge-patch+json"}}
		answer, err := client.Do(request)
		if err != nil {
			log.Fatal(err)
		}
		return answer.Body
	}
	queue := make(chan string, 100)
	go func() {
		events := json.NewDecoder(ask("GET", "?watch=1&resourceVersion=0&fieldSelector=metadata.name="+os.Getenv("QUEUE"), ""))
		var event struct {
			Object struct{ Data map[string]string }
		}
		for events.Decode(&event) == nil {
			queue <- event.Object.Data["work"]
		}
	}()
	for name := range queue {
		work(name)
		ask("PATCH", "/"+os.Getenv("QUEUE"), `{"data": {"at": "`+time.Now().String()+`"}}`).Close()
	}
}

func main() {
	go serveRPC()
	go repeat(func() { time.Sleep(5 * time.Second); post(strings.Repeat("span ", 400)) })()
	if len(os.Args) > 1 {
		go control()
	}
	log.Fatal(http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		work(r.URL.Path[1:])
		w.Write([]byte(strings.Repeat("x", 2000)))
	})))
}
