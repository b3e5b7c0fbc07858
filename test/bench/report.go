//go:build linux

package main

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"text/tabwriter"

	"github.com/prometheus/procfs"
)

func (r *results) print() error {
	model := "unknown CPU"
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, _ := proc.CPUInfo(); len(cpus) > 0 {
			model = cpus[0].ModelName
		}
	}
	fmt.Printf("\n%d cores of %s; %s\n\n", runtime.NumCPU(), model, r.vmm)
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(out, "\tmedian\tp90\truns")
	row := func(name string, s series) {
		if len(s) == 0 {
			return
		}
		ms := func(q float64) float64 { return s.quantile(q).Seconds() * 1000 }
		fmt.Fprintf(out, "%s\t%.1f ms\t%.1f ms\t%d\n", name, ms(0.5), ms(0.9), len(s))
	}
	row("create from the pool", r.pooled)
	row("create from the pool, to the first result", r.pooledResult)
	row("cold boot, to the first result", r.cold)
	row("runc run true", r.runc)
	for _, w := range r.workloads {
		row(w.name+": Mayfly, from the pool", w.ours)
		for i, runtime := range runtimes {
			row(w.name+": "+versionOf(runtime), w.inRuntime[i])
		}
	}
	pairs := r.pairs()
	for _, p := range pairs {
		row(p.name, p.ours)
		row(p.name+": bare QEMU", p.floor)
	}
	for _, c := range []struct {
		name string
		creates
	}{{"base", r.template.base}, {"a template", r.template.built}} {
		row("in turns, "+c.name+": create from the pool", c.pooled)
		row("in turns, "+c.name+": the same, to the first result", c.pooledResult)
		row("in turns, "+c.name+": with an empty pool, to the first result", c.unpooled)
	}
	row("build of that template", r.template.first)
	row("the same, after a change to its last line", r.template.again)
	for _, c := range []cycleResult{r.small, r.large} {
		row(c.name+": pause", c.pause)
		row(c.name+": pause of a resumed sandbox", c.pauseAgain)
		row(c.name+": plain save", c.save)
		row(c.name+": resume", c.resume)
		row(c.name+": resume straight after the pause", c.resumeAtOnce)
		row(c.name+": plain load", c.load)
	}
	for _, f := range r.fork {
		row(fmt.Sprintf("fork of %d (each child, idle after a command: %.1f MiB PSS)", f.count, f.pssMiB), f.took)
	}
	row("on reflinks: fork of 1", r.reflink.empty)
	row("on reflinks: the same, with 1 GiB on disk", r.reflink.written)
	row("on reflinks: the same, with that in the guest's page cache too", r.reflink.cached)
	n, transfer := r.network, fmt.Sprint(" of ", transferBytes>>20, " MiB")
	names := []string{
		"create from the pool", fmt.Sprint("filter on ", packetRepeats, " packets"), fmt.Sprint("filter on ", firstPackets, " first packets"), "download" + transfer, "upload" + transfer,
	}
	for i, variants := range [][]variant{n.create, n.packets, n.firstPackets, n.download, n.upload} {
		for _, v := range variants {
			row(names[i]+", with "+v.name, v.took)
		}
	}
	row(fmt.Sprintf("eval of %d samples, with a VM each (slowdown %.1f)", r.eval.samples, r.eval.slowdown), r.eval.vm)
	row("the same, with a process each", r.eval.process)
	row("the same, by human-eval in one guest", r.eval.reference)
	row(fmt.Sprintf("a batch of %d, among %d clients (verdicts a second, by minute: %.1f)", judgeBatch, judgeClients, r.judge.rates), r.judge.batches)
	for _, m := range r.judge.memory {
		row(fmt.Sprintf("eval of %d samples, %d distinct (client %.1f MiB, server %.1f MiB)", m.Samples, m.Programs, m.client, m.server), series{seconds(m.Seconds)})
	}
	row(fmt.Sprint("tar through exec, of ", syncedFiles, " files"), r.sync.tar)
	row("the first sync of those", r.sync.first)
	row("a sync of one changed file among them", r.sync.oneFile)
	c, large := r.cluster, fmt.Sprint(manyHosts, " more hosts and ", manyHosts*eachHas, " sandboxes")
	row("cluster: resume on the same host", c.same)
	row("cluster: resume on another", c.across)
	row(fmt.Sprint("cluster: the same, with ", farBucket, " more for each request to the bucket"), c.acrossFar)
	row(fmt.Sprintf("cluster: from a pause until it is durable (of a state of %.0f MiB, the first sent %.1f)", middle(c.whole), middle(c.first)), c.upload)
	row(fmt.Sprint("cluster: create from the pool, in ", c.few.queries, " statements"), c.few.took)
	row(fmt.Sprint("cluster: the same with ", large, ", in ", c.many.queries), c.many.took)

	fmt.Fprintln(out, "\t\t\t\n\tfigure\ttarget\t")
	target := func(name string, figure float64, target string, met bool) {
		if math.IsNaN(figure) || math.IsInf(figure, 0) || figure == 0 {
			return // its step was left out
		}
		fmt.Fprintf(out, "%s\t%.2f\t%s\t%s\n", name, figure, target, map[bool]string{true: "met", false: "MISSED"}[met])
	}
	atLeast := func(name string, figure, least float64) {
		target(name, figure, fmt.Sprint("≥ ", least), figure >= least)
	}
	atMost := func(name string, figure, most float64) {
		target(name, figure, fmt.Sprint("≤ ", most), figure <= most)
	}
	atMost("pool create / runc", r.pooled.over(r.runc), 0.25)
	atLeast("cold boot / empty-pool create", r.cold.over(r.floor.create.ours), 8)
	for _, p := range pairs {
		if ratio := p.ours.over(p.floor); p.held {
			atMost(p.name+" / bare QEMU", ratio, nearFloor)
		} else if len(p.ours) > 0 {
			fmt.Fprintf(out, "%s / bare QEMU\t%.2f\t\t\n", p.name, ratio)
		}
	}
	t, idle := r.transfer, r.idle
	atMost(fmt.Sprintf("the server's memory for a large file (%.1f MiB) / for a small one", t.largeMiB), t.largeMiB/t.smallMiB, 1.25)
	atMost(fmt.Sprintf("MiB (PSS) for each of %d idle sandboxes (the machine's available memory: %.1f)", idleCount, idle.machineMiB), idle.eachMiB, 45)
	atMost(fmt.Sprintf("cores that they use, with the daemon's %.3f", idle.daemonCores), idle.vmCores+idle.daemonCores, 0.25)
	atMost(fmt.Sprintf("MiB (RSS) of an idle daemon, of which %.1f are not files' pages", idle.empty.own), idle.empty.all, 60)
	atMost(fmt.Sprintf("the same with those sandboxes, of which %.1f", idle.full.own), idle.full.all, 60)
	atLeast("eval: samples a second, with a VM each", float64(r.eval.samples)/r.eval.vm.quantile(0.5).Seconds(), 3)
	atMost("eval: a process each / human-eval", r.eval.process.over(r.eval.reference), 1)
	atMost("eval: a VM each / human-eval", r.eval.vm.over(r.eval.reference), 4)
	if rates := r.judge.rates; rates != nil {
		atLeast("the judge's slowest minute / its fastest", slices.Min(rates)/slices.Max(rates), 0.8)
	}
	if m := r.judge.memory; m != nil {
		atMost("bytes of the client's memory for each further sample", (m[1].client-m[0].client)*(1<<20)/(manySamples-fewSamples), 512)
		atMost("the server's memory for many samples / for few", m[1].server/m[0].server, 1.25)
	}
	atMost("create from the pool: a template / base", r.template.built.pooled.over(r.template.base.pooled), 1.1)
	atMost("the same, to the first result", r.template.built.pooledResult.over(r.template.base.pooledResult), 1.1)
	atMost("the same, with an empty pool", r.template.built.unpooled.over(r.template.base.unpooled), 1.1)
	atLeast("512 MiB: plain save / pause", r.small.save.over(r.small.pause), 3)
	atLeast("4 GiB: plain save / pause", r.large.save.over(r.large.pause), 3)
	atLeast("512 MiB: plain save / pause of a resumed sandbox", r.small.save.over(r.small.pauseAgain), 3)
	atLeast("4 GiB: plain save / pause of a resumed sandbox", r.large.save.over(r.large.pauseAgain), 3)
	atLeast("4 GiB: plain load / resume", r.large.load.over(r.large.resume), 2)
	atMost("pause of 4 GiB / of 512 MiB", r.large.pause.over(r.small.pause), 1.5)
	atMost("seconds to pause 4 GiB (CreateOS's figure)", r.large.pause.quantile(0.5).Seconds(), 1.4)
	atMost("seconds to resume 4 GiB (CreateOS's figure)", r.large.resume.quantile(0.5).Seconds(), 0.7)
	atMost("on reflinks: fork with 1 GiB on disk / without", r.reflink.written.over(r.reflink.empty), 1.1)
	for _, f := range r.fork {
		if f.count > 1 {
			atMost(fmt.Sprintf("MiB (PSS) for each of %d idle children", f.count), f.pssMiB, 45)
		}
	}
	if n.create != nil {
		for _, v := range n.create[1:] {
			atMost("create with "+v.name+" / with none", v.took.over(n.create[0].took), 1.2)
		}
		atMost("cost of a packet with "+n.packets[1].name+" / with one", n.packets[1].took.over(n.packets[0].took), 1.5)
		atMost("the same, of the first to a destination", n.firstPackets[1].took.over(n.firstPackets[0].took), 1.5)
		atLeast("download rate with address rules / with none", n.download[0].took.over(n.download[1].took), 0.9)
		atLeast("upload rate with address rules / with none", n.upload[0].took.over(n.upload[1].took), 0.9)
	}
	atMost("first sync / tar through exec", r.sync.first.over(r.sync.tar), 2)
	atLeast("first sync / sync of one file", r.sync.first.over(r.sync.oneFile), 20)
	atLeast("tar through exec / sync of one file", r.sync.tar.over(r.sync.oneFile), 20)
	atMost("cluster: resume on another host / on the same", c.across.over(c.same), 4)
	atMost("the same, with the slower bucket", c.acrossFar.over(c.same), 4)
	atMost("MiB that a second pause uploads, after one command", middle(c.idle), math.Round(middle(c.whole)/20))
	atMost(fmt.Sprint("MiB more, after ", writtenMiB, " MiB of random bytes"), middle(c.written)-middle(c.idle), 1.25*writtenMiB)
	atMost("statements in a create, with "+large+" / without", float64(c.many.queries)/float64(c.few.queries), 1)
	if r.history != nil {
		fmt.Fprintf(out, "\nGET, medians of %d\t%d ended\t%d ended\tratio\ttarget\t\n", readRounds, fewEnded, manyEnded)
	}
	for _, g := range r.history {
		ms := func(s series) float64 { return s.quantile(0.5).Seconds() * 1000 }
		atMost(fmt.Sprintf("%s\t%.2f ms\t%.2f ms", g.path, ms(g.few), ms(g.many)), g.many.over(g.few), 2)
	}
	err := out.Flush()
	if r.evalSkipped != nil {
		fmt.Println("SKIPPED eval:", r.evalSkipped)
	}
	return err
}

// namedPair is a line of the report. held says that it has a target.
type namedPair struct {
	name string
	pair
	held bool
}

func (r *results) pairs() []namedPair {
	f, t := r.floor, r.transfer
	return []namedPair{
		{"create with an empty pool, to the first result", f.create, true},
		{"exec", f.exec, true},
		{"pause", f.pause, false},
		{"resume, to the first result", f.resume, true},
		{"fork, to the first result", f.fork, false},
		{fmt.Sprint(burstSize, " creates at once, each with a command"), r.burst, true},
		{fmt.Sprint("upload of ", fileBytes>>20, " MiB"), t.up, false},
		{fmt.Sprint("download of ", fileBytes>>20, " MiB"), t.down, false},
		{fmt.Sprint("upload of ", largeFileBytes>>20, " MiB"), t.largeUp, false},
		{fmt.Sprint("download of ", largeFileBytes>>20, " MiB"), t.largeDown, false},
		{"HumanEval, with a VM for each solution", r.eval.beside, false},
	}
}
