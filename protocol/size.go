package protocol

// ParsedSize takes the start of a request, and returns the most memory that the slices for its
// arguments will need. With short arguments, that is more than the request itself.
func ParsedSize(partial []byte) int {
	const sliceSize, shortestArgument = 24, len("$0\r\n\r\n")
	if len(partial) == 0 || partial[0] != '*' {
		return 0
	}
	announced, _ := readLength(partial, 1)
	return sliceSize * min(announced, len(partial)/shortestArgument)
}
