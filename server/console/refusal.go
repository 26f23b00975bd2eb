package console

import (
	"html/template"
	"net/http"
)

// The page has its style in it, because a stranger may not load the console's files.
var refusalPage = template.Must(template.New("").Parse(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Sluice</title>
<body style="max-width: 30em; margin: 15vh auto; padding: 0 1em; font: 16px/1.5 system-ui, sans-serif">
{{if .NeedsLogin}}<h1>Log in to Sluice</h1>
<p>The name or the password was missing or wrong. If the node has only a password, the name is <b>default</b>.</p>
<p><a href="">Try again</a></p>
{{else}}<h1>The console is closed to you</h1>
<p>The node says: {{.Reason}}.</p>
{{end}}`))

// Refuse tells a person at a browser why the console is not shown.
func Refuse(w http.ResponseWriter, status int, reason string) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src-attr 'unsafe-inline'")
	w.WriteHeader(status)
	_ = refusalPage.Execute(w, struct { // it fails only if the client has left
		NeedsLogin bool
		Reason     string
	}{status == http.StatusUnauthorized, reason})
}
