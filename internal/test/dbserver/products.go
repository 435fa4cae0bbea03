package dbserver

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"syscall"
)

// A Kind is a database product.
type Kind string

// The kinds. MySQL is Oracle's, and needs its own mysqld first in PATH.
const (
	PostgreSQL Kind = "postgresql"
	MariaDB    Kind = "mariadb"
	MySQL      Kind = "mysql"
)

// A product says how one kind of server is run. The command lines begin with the program's name.
type product struct {
	debianFolder string // a pattern for where Debian puts the programs that are not in a user's PATH
	user         string
	initialize   func(data string) []string
	serve        func(data, port string) []string
	readyText    string // the server prints it once it takes connections
	stopSignal   syscall.Signal
}

var products = map[Kind]product{
	PostgreSQL: {
		debianFolder: "/usr/lib/postgresql/*/bin",
		user:         "postgres",
		initialize: func(data string) []string {
			return []string{"initdb", "-D", data, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"}
		},
		serve: func(data, port string) []string {
			return []string{"postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-c", "max_connections=300"}
		},
		readyText:  "ready to accept connections",
		stopSignal: syscall.SIGQUIT, // ends its child processes too
	},
	MariaDB: {
		debianFolder: "/usr/sbin",
		user:         "root",
		initialize: func(data string) []string {
			return []string{"mariadb-install-db", "--no-defaults", "--datadir=" + data,
				"--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"}
		},
		serve: func(data, port string) []string {
			return append([]string{"mariadbd"}, mysqlFlags(data, port)...)
		},
		readyText:  "ready for connections",
		stopSignal: syscall.SIGKILL,
	},
	MySQL: {
		user: "root",
		initialize: func(data string) []string {
			return []string{"mysqld", "--no-defaults", "--initialize-insecure", "--datadir=" + data}
		},
		serve: func(data, port string) []string {
			command := append([]string{"mysqld"}, mysqlFlags(data, port)...)
			return append(command, "--mysqlx=OFF") // it would listen on every address
		},
		readyText:  "ready for connections",
		stopSignal: syscall.SIGKILL,
	},
}

func mysqlFlags(data, port string) []string {
	return []string{"--no-defaults", "--datadir=" + data, "--bind-address=127.0.0.1", "--port=" + port,
		"--socket=" + filepath.Join(data, "socket"), "--max-connections=300"}
}

// find returns the path of one of the product's programs.
func (p product) find(program string) (string, error) {
	if path, err := exec.LookPath(program); err == nil {
		return path, nil
	}
	paths, _ := filepath.Glob(filepath.Join(p.debianFolder, program)) // the pattern is well formed
	if len(paths) == 0 {
		return "", fmt.Errorf("%s is not installed, or is not in PATH", program)
	}
	return paths[len(paths)-1], nil
}
