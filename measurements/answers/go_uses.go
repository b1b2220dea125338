// Every use of a repository's definitions, from go/types alone. Reads the paths on stdin; run in the repository.
package main

import (
	"encoding/json"
	"go/ast"
	"go/build"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path"
	"regexp"
	"strings"
)

type repository struct {
	module   string
	files    map[string][]*ast.File // by folder
	packages map[string]*types.Package
	standard types.Importer
}

var (
	places = token.NewFileSet()
	info   = &types.Info{Uses: map[*ast.Ident]types.Object{}, Defs: map[*ast.Ident]types.Object{}}
)

func (r *repository) Import(name string) (*types.Package, error) {
	folder := path.Clean("." + strings.TrimPrefix(name, r.module))
	if !strings.HasPrefix(name+"/", r.module+"/") {
		if first, _, _ := strings.Cut(name, "/"); strings.Contains(first, ".") {
			return nil, os.ErrNotExist
		}
		return r.standard.Import(name)
	}
	if r.packages[folder] == nil {
		config := types.Config{Importer: r, Error: func(error) {}}
		r.packages[folder], _ = config.Check(name, places, r.files[folder], info)
	}
	return r.packages[folder], nil
}

func file(at token.Pos) string { return places.Position(at).Filename }

func title(object types.Object) string {
	if function, ok := object.(*types.Func); ok && function.Signature().Recv() != nil {
		receiver := types.TypeString(function.Signature().Recv().Type(), func(*types.Package) string { return "" })
		return regexp.MustCompile(`\w+`).FindString(receiver) + "." + object.Name()
	}
	return object.Name()
}

func main() {
	var paths []string
	json.NewDecoder(os.Stdin).Decode(&paths)
	manifest, _ := os.ReadFile("go.mod")
	module := regexp.MustCompile(`(?m)^module\s+(\S+)`).FindStringSubmatch(string(manifest))[1]
	build.Default.CgoEnabled = false
	r := &repository{module, map[string][]*ast.File{}, map[string]*types.Package{}, importer.ForCompiler(places, "source", nil)}
	for _, name := range paths {
		if built, _ := build.Default.MatchFile(path.Dir(name), path.Base(name)); built {
			parsed, _ := parser.ParseFile(places, name, nil, 0)
			r.files[path.Dir(name)] = append(r.files[path.Dir(name)], parsed)
		}
	}
	uses, named := [][]any{}, []*types.TypeName{}
	for folder, files := range r.files {
		r.Import(path.Join(module, folder))
		for _, parsed := range files {
			for _, declaration := range parsed.Decls {
				var owner any
				if function, ok := declaration.(*ast.FuncDecl); ok && info.Defs[function.Name] != nil {
					owner = title(info.Defs[function.Name])
				}
				called := map[ast.Node]bool{}
				ast.Inspect(declaration, func(node ast.Node) bool {
					switch node := node.(type) {
					case *ast.CallExpr:
						called[node.Fun] = true
					case *ast.SelectorExpr:
						called[node.Sel] = called[node]
					case *ast.Ident:
						if defined, ok := info.Defs[node].(*types.TypeName); ok && !strings.HasPrefix(folder, "_") {
							named = append(named, defined)
						}
						if used := info.Uses[node]; used != nil && used.Pkg() != nil {
							if _, isFunction := used.(*types.Func); isFunction || used.Parent() == used.Pkg().Scope() {
								uses = append(uses, []any{file(node.Pos()), owner, title(used), file(used.Pos()), isFunction && called[node], nil})
							}
						}
					}
					return true
				})
			}
		}
	}
	for _, base := range named {
		for _, heir := range named {
			wanted, isInterface := base.Type().Underlying().(*types.Interface)
			if isInterface && !types.IsInterface(heir.Type()) && types.Implements(types.NewPointer(heir.Type()), wanted) {
				uses = append(uses, []any{file(heir.Pos()), nil, base.Name(), file(base.Pos()), false, heir.Name(), "implied"})
			}
		}
	}
	json.NewEncoder(os.Stdout).Encode(uses)
}
