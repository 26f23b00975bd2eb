//go:build linux

package main

import (
	"fmt"
	"html"
	"math"
	"strings"
	"time"
)

// The chart's layout in pixels, and the ends of its logarithmic axis.
const (
	chartWidth, plotLeft, plotRight = 760, 170, 690
	plotTop, rowHeight, axisHeight  = 60, 40, 36

	shortestShown, longestShown = 10 * time.Nanosecond, 100 * time.Millisecond
)

// latencyChart draws each tier as a line from its median to its 99th percentile.
func latencyChart(tiers []tier, figures []speed) string {
	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	plotBottom := plotTop + rowHeight*len(tiers)
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">`,
		chartWidth, plotBottom+axisHeight)
	draw(`<rect width="100%%" height="100%%" fill="white"/>`)
	draw(`<text x="12" y="24" font-size="16" font-weight="bold">Latency of one decision</text>`)
	draw(`<text x="12" y="44" fill="#59636e">From the median (filled) to the 99th percentile (hollow), on a logarithmic scale</text>`)
	for tick := shortestShown; tick <= longestShown; tick *= 10 {
		draw(`<path d="M%d %dV%d" stroke="#e4e8ec"/>`, chartX(tick), plotTop, plotBottom)
		draw(`<text x="%d" y="%d" text-anchor="middle" fill="#59636e">%s</text>`, chartX(tick), plotBottom+20, roundedDuration(tick))
	}
	for i, s := range figures {
		y, from, to := plotTop+rowHeight*i+rowHeight/2, chartX(s.p50), chartX(s.p99)
		draw(`<text x="12" y="%d">%s</text>`, y+4, html.EscapeString(tiers[i].name))
		draw(`<g stroke="#0969da" stroke-width="2"><path d="M%d %dH%d"/><circle cx="%[3]d" cy="%[2]d" r="5" fill="white"/>`+
			`<circle cx="%[1]d" cy="%[2]d" r="5" fill="#0969da"/></g>`, from, y, to)
		draw(`<text x="%d" y="%d" text-anchor="end">%s</text>`, from-10, y+4, roundedDuration(s.p50))
		draw(`<text x="%d" y="%d">%s</text>`, to+10, y+4, roundedDuration(s.p99))
	}
	draw(`</svg>`)
	return svg.String()
}

func chartX(latency time.Duration) int {
	along := math.Log(float64(min(max(latency, shortestShown), longestShown))/float64(shortestShown)) / math.Log(float64(longestShown/shortestShown))
	return plotLeft + int(math.Round(along*(plotRight-plotLeft)))
}

// roundedDuration rounds to two digits.
func roundedDuration(d time.Duration) string {
	unit := time.Nanosecond
	for d >= 100*unit {
		unit *= 10
	}
	return d.Round(unit).String()
}
