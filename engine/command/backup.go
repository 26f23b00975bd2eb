package command

import "math/rand/v2"

// Backups streams a group's state. All its shards must be held.
type Backups interface {
	// Next continues the backup that a token names, or else starts it if it may.
	Next(token uint64, mayStart bool, now int64) (records []byte, last bool, err error)
	// Cancel ends that backup, if it is running.
	Cancel(token uint64)
}

// BackupProgress is how far a session has got with SLUICE.DUMP.
type BackupProgress struct {
	// token is 0 until the session has asked for one.
	token uint64
	// In a cluster, group is the one that is being read, if one is, and time the latest of any group.
	Group Extent
	Time  int64
}

// EnsureBackupToken returns the token of the session's backup, and makes one if there is none.
func (s *Session) EnsureBackupToken() uint64 {
	if s.Backup.token == 0 {
		s.Backup.token = rand.Uint64() | 1
	}
	return s.Backup.token
}

// BackupToken names the backup that the session may have left running, or is 0.
func (s *Session) BackupToken() uint64 { return s.Backup.token }

// CancelBackup returns the request that ends the session's backup in a cluster, if one is running.
func (t *Table) CancelBackup(s *Session) []Request {
	if s.Backup.Group == (Extent{}) {
		return nil
	}
	return []Request{{Profile: &Profile{User: clusterUser}, Call: t.NewCall("sluice.dump", []byte("cancel")), Token: s.Backup.token, Part: s.Backup.Group}}
}
