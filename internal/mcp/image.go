package mcp

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // the formats that models' APIs take
	_ "image/jpeg"
	_ "image/png"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

var errDamagedImage = errors.New("it is damaged, or not yet complete")

// asImage refuses what a model's API would. Once such an image is in a conversation, every later request fails.
func asImage(data []byte) (*sdk.ImageContent, error) {
	if len(data) > maxImageBytes {
		return nil, fmt.Errorf("it has over %d MiB; make a smaller one", maxImageBytes>>20)
	}
	size, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, errDamagedImage
	}
	if max(size.Width, size.Height) > maxImageSide {
		return nil, fmt.Errorf("it is %d by %d pixels; make one of up to %d a side", size.Width, size.Height, maxImageSide)
	}
	if _, _, err := image.Decode(bytes.NewReader(data)); err != nil {
		return nil, errDamagedImage
	}
	return &sdk.ImageContent{Data: data, MIMEType: "image/" + format}, nil
}
