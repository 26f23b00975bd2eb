package frame

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type content struct {
	records string
	time    int64
}

var (
	sampleHeader = Header{Type: Snapshot, Number: 3, Start: 1 << 33}
	sampleFrames = []content{{"first", 1}, {"other", 2}, {string(make([]byte, 600)), 3}, {"", 4}}
)

func sampleImage(t *testing.T) []byte {
	var image bytes.Buffer
	w, err := NewWriter(&image, sampleHeader)
	require.NoError(t, err)
	for _, f := range sampleFrames {
		require.NoError(t, w.Write([]byte(f.records), f.time))
	}
	require.NoError(t, w.End(4))
	return image.Bytes()
}

func read(image []byte, expected Type) (header Header, frames []content, err error) {
	header, err = ReadImage(bytes.NewReader(image), int64(len(image)), expected, func(records []byte, time int64) error {
		frames = append(frames, content{string(records), time})
		return nil
	})
	return header, frames, err
}

// requireRefused also checks that no frame was handed out other than as it was written.
func requireRefused(t *testing.T, image []byte, what string, where int) {
	t.Helper()
	_, frames, err := read(image, Snapshot)
	require.True(t, errors.Is(err, ErrDamaged) || errors.Is(err, ErrNewer), "%s at %d gave %v", what, where, err)
	require.True(t, slices.Equal(sampleFrames[:len(frames)], frames), "%s at %d", what, where)
}

func TestAnImageIsReadAsItWasWritten(t *testing.T) {
	header, frames, err := read(sampleImage(t), Snapshot)
	require.NoError(t, err)
	assert.Equal(t, sampleHeader, header)
	assert.Equal(t, sampleFrames, frames)
	_, _, err = read(sampleImage(t), Backup)
	require.ErrorContains(t, err, "another kind of file")
}

func TestEveryFlipCutAndZeroedTailIsNoticed(t *testing.T) {
	image := sampleImage(t)
	for offset := range len(bytes.TrimRight(image, "\x00")) {
		flipped := slices.Clone(image)
		flipped[offset] ^= 1 << (offset % 8)
		requireRefused(t, flipped, "a flip", offset)
		requireRefused(t, image[:offset], "a cut", offset)
		requireRefused(t, append(slices.Clone(image[:offset]), make([]byte, len(image)-offset)...), "zeros", offset)
	}
}

func TestAFrameOutOfPlaceIsNoticed(t *testing.T) {
	const first, second, third = HeaderSize, HeaderSize + Overhead + len("first"), HeaderSize + 2*(Overhead+len("first"))
	image := sampleImage(t)
	requireRefused(t, slices.Concat(image[:first], image[second:third], image[first:second], image[third:]), "a swap", first)
	requireRefused(t, slices.Concat(image[:second], image[third:]), "a gap", second)
}

func TestAnImageAppearsOnlyOnceItIsPublished(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "image")
	for _, publish := range []bool{false, true} {
		w, err := CreateImage(path, sampleHeader)
		require.NoError(t, err)
		require.NoError(t, w.Write([]byte("records"), 1))
		assert.NoFileExists(t, path)
		if publish {
			require.NoError(t, w.Publish(2))
		}
		w.Close()
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, left, 1)
	assert.FileExists(t, path)
}
