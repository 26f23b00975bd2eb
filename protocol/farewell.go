package protocol

// A connection that has sent CLIENT FAREWELL gets one of these after its last reply. It comes even
// if no call is waiting, so in RESP3 it is a push message, which libraries accept at any time.
const (
	FarewellError = "-GOODBYE the connection is closing, and no further call has run\r\n"
	FarewellPush  = ">1\r\n+GOODBYE the connection is closing, and no further call has run\r\n"
)
