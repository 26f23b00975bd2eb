package test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/sluicedb/sluice/test/harness"
)

// runInTree runs a program in the root of the repository. It must succeed.
func runInTree(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, exitCode := harness.Run(t, program, harness.Options{Args: args, Dir: treeRoot})
	require.Zero(t, exitCode, output)
	return output
}

func TestEveryAlertIsTestedWithPromtool(t *testing.T) {
	t.Parallel()
	const rules, tests = "deploy/prometheus-rules.yaml", "test/testdata/prometheus-rules.yaml"
	runInTree(t, harness.Program(t, "promtool"), "test", "rules", tests)
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(contentOf(t, filepath.Join(treeRoot, rules)), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		assert.Contains(t, contentOf(t, filepath.Join(treeRoot, tests)), "alertname: "+alert[1]+"\n")
		assert.Contains(t, contentOf(t, filepath.Join(treeRoot, "docs/monitoring.md")), "`"+alert[1]+"`")
	}
}

func TestTheKubernetesFileIsRenderedFromTheChart(t *testing.T) {
	t.Parallel()
	harness.Program(t, "helm")
	assert.Equal(t, contentOf(t, filepath.Join(treeRoot, "deploy/kubernetes.yaml")), runInTree(t, "bash", "scripts/render-kubernetes"),
		"run scripts/render-kubernetes >deploy/kubernetes.yaml")
}

func TestTheChartRefusesFaultyValues(t *testing.T) {
	t.Parallel()
	for value, cause := range map[string]string{"replicas=5": "replicas", "envoy.enabled=true": "needs limits", "podMonitor.enabled=true": "credentialsSecret"} {
		output, exitCode := harness.Run(t, harness.Program(t, "helm"), harness.Options{Args: []string{"template", "deploy/helm/sluice", "--set", value}, Dir: treeRoot})
		assert.NotZero(t, exitCode, value)
		assert.Contains(t, output, cause)
	}
}

// A manifest has the fields of Kubernetes's objects that say what a pod runs.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Template struct{ Spec podSpec }
	}
}

type podSpec struct {
	Containers []struct {
		Args         []string
		Env          []struct{ Name, Value string }
		VolumeMounts []struct {
			Name      string
			MountPath string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
	}
	Volumes []struct {
		Name   string
		Secret struct {
			Name string `yaml:"secretName"`
		}
		ConfigMap struct{ Name string } `yaml:"configMap"`
	}
}

// A release is the chart as it is installed under the name "limits".
type release struct {
	pod podSpec
	// files has the content of Secrets and ConfigMaps, by their names and keys.
	files map[string]map[string]string
}

func renderChart(t *testing.T, secrets map[string]map[string]string, flags ...string) release {
	t.Helper()
	r := release{files: secrets}
	decoder := yaml.NewDecoder(strings.NewReader(runInTree(t, harness.Program(t, "helm"), append([]string{"template", "limits", "deploy/helm/sluice"}, flags...)...)))
	for {
		var object manifest
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return r
		}
		require.NoError(t, err)
		switch object.Kind {
		case "StatefulSet":
			r.pod = object.Spec.Template.Spec
		case "ConfigMap":
			r.files[object.Metadata.Name] = object.Data
		}
	}
}

// podAddresses are the loopback ports that stand for a pod's.
type podAddresses struct{ resp, peer string }

// startPod does a kubelet's part with a process: it mounts the volumes under root, and fills in variables and names.
func (r release) startPod(t *testing.T, ordinal int, pods []podAddresses, root string) *harness.Process {
	t.Helper()
	container := r.pod.Containers[0]
	for _, volume := range r.pod.Volumes {
		for _, mount := range container.VolumeMounts {
			for name, content := range r.files[volume.Secret.Name+volume.ConfigMap.Name] {
				if folder := filepath.Join(root, mount.MountPath); mount.Name == volume.Name {
					require.NoError(t, os.MkdirAll(folder, 0o700))
					require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
				}
			}
		}
	}
	own := pods[ordinal]
	places := []string{
		"/etc/sluice", root + "/etc/sluice", "$(SLUICE_NODE).limits-peers.$(NAMESPACE).svc:6379", own.resp,
		"0.0.0.0:7379", own.peer, "0.0.0.0:8080", "127.0.0.1:0", "0.0.0.0:8081", "127.0.0.1:0",
	}
	for i, pod := range pods {
		places = append(places, fmt.Sprintf("limits-%d.limits-peers:7379", i), pod.peer)
	}
	local := strings.NewReplacer(places...)
	options := harness.Options{Dir: root, Env: []string{"SLUICE_LISTEN=" + own.resp, fmt.Sprint("SLUICE_NODE=limits-", ordinal)}}
	for _, arg := range container.Args {
		options.Args = append(options.Args, local.Replace(arg))
	}
	for _, variable := range container.Env {
		if variable.Value != "" {
			options.Env = append(options.Env, variable.Name+"="+local.Replace(variable.Value))
		}
	}
	return harness.Start(t, harness.Binary(t), options)
}

func TestTheChartsPodsServeAndGrow(t *testing.T) {
	t.Parallel()
	id := newIdentity(t)
	secrets := map[string]map[string]string{
		"limits":      {"SLUICE_PASSWORD": secret, "SLUICE_CLUSTER_SECRET": strings.Repeat(secret, 3)},
		"accounts":    {"users.yaml": usersFile},
		"certificate": {"tls.crt": contentOf(t, id.cert), "tls.key": contentOf(t, id.key)},
	}
	flags := []string{
		"--set", "usersSecret=accounts,tlsSecret=certificate,envoy.enabled=true,podMonitor.enabled=true,podMonitor.credentialsSecret=scraper",
		"--set", "extraArgs={--shards=2},extraEnv[0].name=SLUICE_MAX_MEMORY,extraEnv[0].value=64MiB,tolerations[0].operator=Exists,storage.className=fast",
		"--set-file", "policies=" + fileWith(t, httpPolicies), "--set-file", `envoy.files.edge\.yaml=` + fileWith(t, "domain: edge\ndescriptors: []\n"),
	}
	pods := []podAddresses{{harness.LastingAddress(t), harness.LastingAddress(t)}, {harness.LastingAddress(t), harness.LastingAddress(t)}}
	firstRoot := t.TempDir()
	check := func(pod *harness.Process, ordinal int, reply string) {
		require.NotNil(t, pod.AwaitLog(`max_memory="64 MiB" shards=2`))
		require.NotNil(t, pod.AwaitLog("listening for gRPC"))
		c := dialTLS(t, pods[ordinal].resp, id)
		converse(t, c, "AUTH s3cr3t -> +OK\nAUTH web web-s3cr3t -> +OK")
		awaitReply(t, c, "RL.POLICY PEEK k api", "[")
		awaitReply(t, c, "RL.CHECK k api ID once", reply)
	}
	first := renderChart(t, secrets, append(slices.Clip(flags), "--set", "nodes=1")...).startPod(t, 0, pods, firstRoot)
	check(first, 0, "[1 2 1")

	grown := renderChart(t, secrets, append(flags, "--set", "nodes=2")...)
	second := grown.startPod(t, 1, pods, t.TempDir())
	check(second, 1, "[1 2 1")
	first.Kill()
	check(grown.startPod(t, 0, pods, firstRoot), 0, "[1 2 1")
	assert.Contains(t, second.Log(), "joined as a new member")
}
