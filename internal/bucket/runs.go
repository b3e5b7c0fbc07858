//go:build linux

package bucket

import "iter"

// byEntry splits records into those of each file.
func byEntry(records []record) iter.Seq[[]record] {
	return runs(records, func(a, b record) bool { return a.entry == b.entry })
}

// adjacent splits the records of one file and one chunk into what a single read or
// write can move.
func adjacent(records []record) iter.Seq[[]record] {
	return runs(records, func(a, b record) bool { return b.block == a.block+1 && (a.isHole() || b.slot == a.slot+1) })
}

func runs(records []record, follows func(a, b record) bool) iter.Seq[[]record] {
	return func(yield func([]record) bool) {
		for start, end := 0, 1; end <= len(records); end++ {
			if end < len(records) && follows(records[end-1], records[end]) {
				continue
			}
			if !yield(records[start:end]) {
				return
			}
			start = end
		}
	}
}

// blocksOf returns the part of a chunk that holds adjacent records.
func blocksOf(chunk []byte, run []record) []byte {
	return chunk[int(run[0].slot)*blockSize:][:len(run)*blockSize]
}

func sumsHold(chunk []byte, records []record) bool {
	for i, r := range records {
		if sumBlock(blocksOf(chunk, records[i:i+1])) != r.sum {
			return false
		}
	}
	return true
}
