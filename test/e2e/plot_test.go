//go:build linux && images

package e2e

import (
	"bytes"
	"image/color"
	"image/png"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
)

func TestImagesAForkPlotsItsSourcesTable(t *testing.T) {
	t.Parallel()
	b := createOn(t, imageServer(t), api.CreateRequest{Rootfs: api.DevboxRootfs})
	b.put("/sales.csv", []byte("month,units\njan,10\nfeb,30\n"))
	equal(t, "the table", b.value("import os, pandas\ntable = pandas.read_csv('/sales.csv')\nos.remove('/sales.csv')\ntable.shape"), "(2, 2)")
	child := b.fork(api.ForkRequest{})[0]
	result := child.code(api.CodeRequest{Code: "table.plot.bar(x='month', color='#ff0000', legend=False)"})
	if result.Error != nil || len(result.Figures) != 1 {
		t.Fatalf("%d figures, and %+v", len(result.Figures), result.Error)
	}
	plot, err := png.Decode(bytes.NewReader(result.Figures[0].PNG))
	check(t, err)
	var red [2]float64 // in each half
	for x := range plot.Bounds().Dx() {
		for y := range plot.Bounds().Dy() {
			if color.RGBAModel.Convert(plot.At(x, y)) == (color.RGBA{R: 255, A: 255}) {
				red[2*x/plot.Bounds().Dx()]++
			}
		}
	}
	if ratio := red[1] / red[0]; !(ratio > 2.8 && ratio < 3.2) {
		t.Errorf("the bars have %v pixels", red)
	}

	for code, want := range map[string]int{
		"1": 0,
		"import matplotlib.pyplot as p\nfor i in 1, 2: p.plot([i]); p.show()": 2,
		"import matplotlib.pyplot as p\np.subplots()[0]":                      1,
	} {
		equal(t, "the figures of "+code, len(child.code(api.CodeRequest{Code: code}).Figures), want)
	}
	dir := t.TempDir()
	contains(t, "the CLI", newCLI(t, "sandbox", "code", child.ID, "--figures", dir, "table.plot()").local(b.server).run().stderr, "saved "+dir+"/figure-")
}
