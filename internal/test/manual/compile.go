package manual

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
)

const module = "github.com/rocketmq/rocketmq"

// prelude is in scope in every fragment.
const prelude = `var (
	ctx     context.Context
	cfg     rocketmq.Config
	err     error
	t       *testing.T
	p       *producer.Producer
	c       *consumer.Push
	pull    *consumer.Pull
	adm     *admin.Client
	cluster *mockbroker.Cluster
	msg     *rocketmq.Message
	m       *rocketmq.Received
	q       rocketmq.Queue
	body    []byte
	handle  func(context.Context, *rocketmq.Received) error
	db      *sql.DB
)`

// importable are the packages that a fragment may name.
var importable = strings.Fields(strings.ReplaceAll(`
	bytes cmp context crypto/tls crypto/x509 database/sql encoding/json errors expvar fmt io log log/slog maps net
	net/http os os/signal slices strconv strings sync sync/atomic syscall testing testing/synctest time
	github.com/stretchr/testify/assert github.com/stretchr/testify/require golang.org/x/sync/errgroup
	@ @/admin @/consumer @/mockbroker @/offsetstore @/otelrocketmq @/producer @/rebalance @/remoting @/remoting/eventloop @/sqltx
	go.opentelemetry.io/otel`, "@", module))

// CompileFor is Compile for the blocks that need a package of another module, in the checkout at root. Call it from
// a test of that module. It fails if there is no such block.
func CompileFor(ctx context.Context, root, packageName string) error {
	blocks, err := ReadBlocks(root)
	if err != nil {
		return err
	}
	blocks = slices.DeleteFunc(blocks, func(b Block) bool { return !b.Needs(packageName) })
	if len(blocks) == 0 {
		return fmt.Errorf("no block of the manual uses %s", packageName)
	}
	return Compile(ctx, blocks)
}

// Compile type-checks each block against the packages of the current module. Errors give the page and line.
func Compile(ctx context.Context, blocks []Block) error {
	fset := token.NewFileSet()
	var errs []error
	parsed := make([][]*ast.File, len(blocks))
	imports := map[string]bool{}
	for i, b := range blocks {
		files, err := b.parse(fset)
		parsed[i], errs = files, append(errs, err)
		for _, file := range files {
			for _, spec := range file.Imports {
				imports[strings.Trim(spec.Path.Value, `"`)] = true
			}
		}
	}
	packages, err := load(ctx, fset, slices.Collect(maps.Keys(imports)))
	if err != nil {
		return err
	}
	for i, files := range parsed {
		config := types.Config{Importer: packages, Error: func(err error) {
			var e types.Error
			if blocks[i].isFile() || !errors.As(err, &e) || !tolerated(e, files[0]) {
				errs = append(errs, err)
			}
		}}
		_, _ = config.Check("block", fset, files, nil) // Error has had them all
	}
	return errors.Join(errs...)
}

// tolerated lets a fragment leave things unused, and declare a name that its surroundings declare too.
func tolerated(e types.Error, fragment *ast.File) bool {
	outside := e.Pos < fragment.FileStart || e.Pos > fragment.FileEnd
	return strings.Contains(e.Msg, " and not used") || strings.HasPrefix(e.Msg, "\t") || outside && strings.Contains(e.Msg, "redeclared")
}

var packageClause = regexp.MustCompile(`(?m)^package \w+$`)

func (b Block) isFile() bool { return packageClause.MatchString(b.Code) }

// parse returns the block's own file, and then those of its surroundings. The first declaration of a name counts.
func (b Block) parse(fset *token.FileSet) ([]*ast.File, error) {
	sources := []string{b.from(0, b.Code)}
	if !b.isFile() {
		sources = []string{withImports(b.wrap())}
		for _, h := range b.hidden {
			sources = append(sources, withImports(h.from(0, h.Code)))
		}
		sources = append(sources, withImports(prelude))
	}
	var files []*ast.File
	for _, source := range sources {
		file, err := parser.ParseFile(fset, "", source, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// from marks code as starting so many lines into the block.
func (b Block) from(lines int, code string) string {
	return fmt.Sprintf("//line %s:%d\n%s", b.Path, b.Line+lines, code)
}

// wrap leaves the longest run of lines that are declarations as they are, and puts the rest into a function.
func (b Block) wrap() string {
	lines := strings.SplitAfter(b.Code, "\n")
	n := len(lines)
	for ; n > 0; n-- {
		if _, err := parser.ParseFile(token.NewFileSet(), "", "package p\n"+strings.Join(lines[:n], ""), 0); err == nil {
			break
		}
	}
	return b.from(0, strings.Join(lines[:n], "")) + "\nfunc _() error {\n" + b.from(n, strings.Join(lines[n:], "")) + "\nreturn nil\n}\n"
}

var qualifier = regexp.MustCompile(`\b([a-z]\w*)\.[A-Z]`)

func withImports(code string) string {
	named := map[string]bool{}
	for _, match := range qualifier.FindAllStringSubmatch(code, -1) {
		named[match[1]] = true
	}
	file := "package block\n"
	for _, pkg := range importable {
		if named[path.Base(pkg)] {
			file += fmt.Sprintf("import %q\n", pkg)
		}
	}
	return file + code
}

// load has the go command compile the packages, and returns an importer of what it made.
func load(ctx context.Context, fset *token.FileSet, paths []string) (types.Importer, error) {
	list := exec.CommandContext(ctx, "go", append([]string{"list", "-e", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...)
	var complaints bytes.Buffer
	list.Stderr = &complaints
	out, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w: %s", err, &complaints)
	}
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		pkg, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[pkg] = file
	}
	return importer.ForCompiler(fset, "gc", func(pkg string) (io.ReadCloser, error) {
		if exports[pkg] == "" {
			return nil, errors.New("it does not build in this module")
		}
		return os.Open(exports[pkg])
	}), nil
}
