// Fetches a URL with Go's own resolver and TLS.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
)

func main() {
	reply, err := http.Get(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply.Proto, reply.Status)
}
