package dbserver

import (
	"os"
	"os/exec"
	"syscall"
)

// nobody is the user and group id that has no rights of its own.
const nobody = 65534

// confine makes cmd get stop if this process dies. The servers refuse to run as root, so root runs them as nobody,
// and gives cmd.Dir to that user.
func confine(cmd *exec.Cmd, stop syscall.Signal) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: stop}
	if os.Geteuid() != 0 {
		return nil
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return os.Chown(cmd.Dir, nobody, nobody)
}
