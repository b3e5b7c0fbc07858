package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // for image.Decode
	"image/jpeg"
	_ "image/png" // likewise
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/image/draw"
)

const (
	jpegQuality = 85
	// maxScans bounds the time that a JPEG takes to decode: each scan, however short, is a pass over the picture. Encoders write about ten.
	maxScans    = 100
	startOfScan = "\xff\xda"
)

var (
	errDamagedImage = errors.New("it is damaged, or not yet complete")
	// decoding has calls take turns, since a small file can unpack to hundreds of megabytes.
	decoding sync.Mutex
)

// addImage adds an image in at most room bytes, and none that a model's API would refuse.
// Once such a one is in a conversation, every later request fails.
func (c *content) addImage(data []byte, room int) error {
	if len(data) > maxImageFileBytes {
		return fmt.Errorf("it has over %d MiB; make a smaller one", maxImageFileBytes>>20)
	}
	size, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil || size.Width == 0 || size.Height == 0 {
		return errDamagedImage
	}
	if size.Width > maxImagePixels/size.Height {
		return fmt.Errorf("it is %d by %d; make one of up to %d pixels", size.Width, size.Height, maxImagePixels)
	}
	if format == "jpeg" && bytes.Count(data, []byte(startOfScan)) > maxScans {
		return fmt.Errorf("it has over %d scans; save it as an ordinary JPEG", maxScans)
	}
	decoding.Lock()
	defer decoding.Unlock()
	picture, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return errDamagedImage
	}
	if len(data) <= room && max(size.Width, size.Height) <= maxImageSide {
		*c = append(*c, &sdk.ImageContent{Data: data, MIMEType: "image/" + format})
		return nil
	}
	for side := min(max(size.Width, size.Height), maxImageSide); ; side = side * 3 / 4 {
		var smaller bytes.Buffer
		picture = shrink(picture, side)
		if err := jpeg.Encode(&smaller, picture, &jpeg.Options{Quality: jpegQuality}); err != nil {
			return err
		}
		if smaller.Len() <= room {
			*c = append(*c, &sdk.ImageContent{Data: smaller.Bytes(), MIMEType: "image/jpeg"})
			c.say("[That is a JPEG copy, %d by %d, of an image of %d by %d.]", picture.Bounds().Dx(), picture.Bounds().Dy(), size.Width, size.Height)
			return nil
		}
	}
}

// shrink puts a picture on white, with a longer side of at most side. It goes by halves, so that no pixel is skipped.
func shrink(picture image.Image, side int) image.Image {
	for {
		from := picture.Bounds()
		longer := max(from.Dx(), from.Dy(), 1)
		to := max(min(side, longer), longer/2)
		smaller := image.NewRGBA(image.Rect(0, 0, max(1, from.Dx()*to/longer), max(1, from.Dy()*to/longer)))
		draw.Draw(smaller, smaller.Rect, image.White, image.Point{}, draw.Src)
		draw.ApproxBiLinear.Scale(smaller, smaller.Rect, picture, from, draw.Over, nil)
		if picture = smaller; to <= side {
			return picture
		}
	}
}
