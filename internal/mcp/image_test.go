package mcp

import (
	"bytes"
	"image"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mayfly-vm/mayfly/api"
)

func pngOf(t *testing.T, picture image.Image) []byte {
	var data bytes.Buffer
	if err := png.Encode(&data, picture); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

func TestTheFiguresOfAResultShareItsRoom(t *testing.T) {
	noise := image.NewGray(image.Rect(0, 0, 500, 400))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	large := api.Figure{PNG: pngOf(t, noise)}
	var out content
	out.addFigures([]api.Figure{large, large, {PNG: []byte("no")}, large, large})
	var sizes []int
	for _, block := range out {
		if shown, ok := block.(*sdk.ImageContent); ok {
			if sizes = append(sizes, len(shown.Data)); len(shown.Data) > maxImageBytes/maxImages {
				t.Errorf("one has %d bytes", len(shown.Data))
			}
		}
	}
	if text := asJSON(out); len(sizes) != 3 || !strings.Contains(text, "Figure 3 is not shown") || !strings.Contains(text, "4 of the 5") {
		t.Errorf("got images of %v bytes, in %d blocks", sizes, len(out))
	}
}

func TestAWideTransparentImageIsShrunkOntoWhite(t *testing.T) {
	var out content
	if err := out.addImage(pngOf(t, image.NewNRGBA(image.Rect(0, 0, 5*maxImageSide, 2))), maxImageBytes); err != nil {
		t.Fatal(err)
	}
	shown, _, err := image.Decode(bytes.NewReader(out[0].(*sdk.ImageContent).Data))
	if err != nil {
		t.Fatal(err)
	}
	if red, _, _, _ := shown.At(9, 0).RGBA(); shown.Bounds() != image.Rect(0, 0, maxImageSide, 1) || red != 0xffff {
		t.Errorf("got %v, of %v", shown.Bounds(), shown.At(9, 0))
	}
}

func TestAJPEGOfEndlessScansIsNotDecoded(t *testing.T) {
	var data bytes.Buffer
	if err := jpeg.Encode(&data, image.NewGray(image.Rect(0, 0, 8, 8)), nil); err != nil {
		t.Fatal(err)
	}
	whole := data.Bytes()
	begin, end := bytes.Index(whole, []byte(startOfScan)), len(whole)-2
	for scans, refused := range map[int]bool{maxScans: false, maxScans + 1: true} {
		err := new(content).addImage(slices.Concat(whole[:begin], bytes.Repeat(whole[begin:end], scans), whole[end:]), maxImageBytes)
		if (err != nil) != refused {
			t.Errorf("%d scans: %v", scans, err)
		}
	}
}
