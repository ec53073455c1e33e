// Checks a checkpoint and inclusion proofs with Go's own code for transparency logs.
// Arguments: a verifier key, and the files of a ledger, a checkpoint, events and their proofs.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func lines(path string) [][]byte {
	all := bytes.SplitAfter(must(os.ReadFile(path)), []byte("\n"))
	return all[:len(all)-1]
}

func main() {
	verifiers := note.VerifierList(must(note.NewVerifier(os.Args[1])))
	text := strings.Split(must(note.Open(must(os.ReadFile(os.Args[3])), verifiers)).Text, "\n")

	var stored []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
		for _, index := range indexes {
			found = append(found, stored[index])
		}
		return
	})
	ledger := lines(os.Args[2])
	for n, line := range ledger {
		stored = append(stored, must(tlog.StoredHashes(int64(n), line, reader))...)
	}
	size := int64(len(ledger))
	root := must(tlog.TreeHash(size, reader))
	if text[1] != fmt.Sprint(size) || text[2] != root.String() {
		panic("another size or root")
	}

	events := lines(os.Args[4])
	for n, line := range lines(os.Args[5]) {
		var proof struct {
			Index  int64
			Hashes tlog.RecordProof
		}
		must(0, json.Unmarshal(line, &proof))
		must(0, tlog.CheckRecord(proof.Hashes, size, root, proof.Index, tlog.RecordHash(events[n])))
		if !reflect.DeepEqual(proof.Hashes, must(tlog.ProveRecord(size, proof.Index, reader))) {
			panic("another proof")
		}
	}
	fmt.Println(len(events))
}
