package caller

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOneSubscriberHasOneName(t *testing.T) {
	for want, spellings := range map[string]string{
		"192.0.2.1": `192.0.2.1 192.0.2.1:4711 [192.0.2.1]:80 192.0.2.1:_hidden ::ffff:192.0.2.1 [::FFFF:c000:201]:1
			64:ff9b::192.0.2.1 [64:ff9b::c000:201]:443 ::ffff:0:192.0.2.1 2002:c000:201:7::1 2001:0:4136:e378:8000:63bf:3fff:fdfe`,
		"192.0.2.2":           "64:ff9b::192.0.2.2",
		"64:ff9b:1::c000:201": "64:ff9b:1::192.0.2.1",
		"2001:db8:1:2::/64":   "2001:db8:1:2::1 [2001:DB8:1:2:3::4] [2001:0db8:1:2:ffff::]:4711",
		"fe80::/64":           "fe80::1%eth0 [fe80::2%eth0]:5",
		"unknown":             "unix: @ unknown example.com:80 192.0.2 192.0.2.256 [",
	} {
		for spelling := range strings.FieldsSeq(spellings) {
			address, valid := ParseAddress(spelling)
			assert.Equal(t, want, address.String(), spelling)
			assert.Equal(t, want != "unknown", valid, spelling)
		}
	}
}

func TestTraceBelievesOnlyTrustedHops(t *testing.T) {
	private := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fe80::/10")}
	for _, c := range []struct {
		proxies               Proxies
		peer, forwarded, want string
	}{
		{Proxies{}, "10.0.0.1", "198.51.100.1", "10.0.0.1"},
		{Proxies{Networks: private}, "192.0.2.1:5", "198.51.100.1", "192.0.2.1"},
		{Proxies{Networks: private}, "10.0.0.1:5", "", "10.0.0.1"},
		{Proxies{Networks: private}, "10.0.0.1:5", "203.0.113.9, 198.51.100.1:77 ,10.0.0.2", "198.51.100.1"},
		{Proxies{Networks: private}, "10.0.0.1:5", "203.0.113.9, unknown, 10.0.0.2", "10.0.0.2"},
		{Proxies{Networks: private}, "10.0.0.1:5", "10.0.0.3,10.0.0.2", "10.0.0.3"},
		{Proxies{Networks: private}, "[::ffff:10.0.0.1]:5", "::ffff:198.51.100.1", "198.51.100.1"},
		{Proxies{Networks: private}, "[fe80::1%eth0]:5", "[2001:DB8:1:2:3::4]", "2001:db8:1:2::/64"},
		{Proxies{Networks: private}, "2002:a00:1::1", "198.51.100.1", "10.0.0.1"},
		{Proxies{Networks: private}, "@", "198.51.100.1", "unknown"},
		{Proxies{Hops: 1}, "@", "198.51.100.1", "198.51.100.1"},
		{Proxies{Hops: 1}, "192.0.2.1", "203.0.113.9, 10.0.0.2", "10.0.0.2"},
		{Proxies{Hops: 2}, "192.0.2.1", "10.0.0.2", "10.0.0.2"},
		{Proxies{Hops: 1, Networks: private}, "192.0.2.1", "203.0.113.8, 203.0.113.9, 10.0.0.2", "203.0.113.9"},
	} {
		peer, _ := ParseAddress(c.peer)
		assert.Equal(t, c.want, c.proxies.Trace(peer, c.forwarded).String(), "%+v", c)
	}
}

func TestKeys(t *testing.T) {
	for _, c := range []struct {
		header, lines string
		want          []Key
	}{
		{"X-Api-Key", "", nil},
		{"X-Api-Key", "a b", []Key{{"", "a b"}}},
		{"X-Api-Key", "a\n, b ,c,", []Key{{"", "a"}, {"", "b"}, {"", "c"}}},
		{"Authorization", "abc", []Key{{"", "abc"}}},
		{"Authorization", "bEARER \t abc", []Key{{"bEARER", "abc"}}},
		{"Authorization", "Bearer Bearer abc", []Key{{"Bearer", "abc"}}},
		{"Authorization", "Basic YQ== , Basic Yg==\nBearer c", []Key{{"Basic", "YQ=="}, {"Basic", "Yg=="}, {"Bearer", "c"}}},
		{"Authorization", "Bearer a, b=c", []Key{{"Bearer", "a"}, {"", "b=c"}}},
		{"Authorization", `Digest a="b", c=d, Bearer e,,`, []Key{{"Digest", `a="b", c=d`}, {"Bearer", "e"}}},
		{"Proxy-Authorization", "Token  token=a", []Key{{"Token", "token=a"}}},
		{"Host", "", []Key{{"", "app.test"}}},
	} {
		r := &http.Request{Host: "App.Test.:8000", Header: http.Header{c.header: strings.Split(c.lines, "\n")}}
		assert.Equal(t, c.want, AppendKeys(nil, r, c.header), "%s: %s", c.header, c.lines)
	}
}
