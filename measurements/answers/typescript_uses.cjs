// Every use of a repository's definitions, from the TypeScript 5 compiler, which shares no code with 7.
// Reads the paths on stdin; run in the repository, with typescript@5 on NODE_PATH.
const ts = require("typescript");
const { relative, resolve } = require("path");
const paths = JSON.parse(require("fs").readFileSync(0, "utf8"));

const isFunction = (node) =>
  ts.isFunctionLike(node) || (node.initializer !== undefined && !ts.isParameter(node) && ts.isFunctionLike(node.initializer));
const pathOf = (node) => relative(".", node.getSourceFile().fileName);

function ancestors(node) {
  return node.parent ? [node.parent, ...ancestors(node.parent)] : [];
}

function title(node) {
  const holders = ancestors(node).filter((up) => ts.isClassLike(up) || ts.isInterfaceDeclaration(up) || ts.isModuleDeclaration(up));
  const name = [holders[0]?.name?.text, node.name?.text?.replace("#", "") ?? "?"];
  return name.filter(Boolean).join(".");
}

const byConfig = new Map();
for (const path of paths) {
  const config = ts.findConfigFile(resolve(path, ".."), ts.sys.fileExists) ?? "";
  byConfig.set(config, [...(byConfig.get(config) ?? []), path]);
}
const uses = [];
for (const [config, files] of byConfig) {
  const host = { ...ts.sys, onUnRecoverableConfigFileDiagnostic() {} };
  const parsed = config && ts.getParsedCommandLineOfConfigFile(config, {}, host);
  const options = { target: ts.ScriptTarget.ESNext, module: ts.ModuleKind.Preserve, ...parsed.options, allowJs: true };
  const program = ts.createProgram([...files, ...(parsed.fileNames ?? [])], options);
  const checker = program.getTypeChecker();
  const visit = (node) => {
    ts.forEachChild(node, visit);
    if (!ts.isMemberName(node)) return;
    const isShorthand = ts.isShorthandPropertyAssignment(node.parent);
    let symbol = isShorthand ? checker.getShorthandAssignmentValueSymbol(node.parent) : checker.getSymbolAtLocation(node);
    if (symbol && symbol.flags & ts.SymbolFlags.Alias) symbol = checker.getAliasedSymbol(symbol);
    const whole = ts.isPropertyAccessExpression(node.parent) && node.parent.name === node ? node.parent : node;
    const isCall = (ts.isCallExpression(whole.parent) && whole.parent.expression === whole) || whole.parent.tag === whole;
    const clause = whole.parent.parent;
    const heir = clause && ts.isHeritageClause(clause) && whole.parent.expression === whole ? clause.parent.name?.text : null;
    const owner = ancestors(node).findLast((up) => isFunction(up) && up.name && !ts.isPropertySignature(up));
    for (const target of symbol?.declarations ?? []) {
      const isLocal = ancestors(target).some((up) => ts.isFunctionLike(up) || ts.isTypeLiteralNode(up) || ts.isObjectLiteralExpression(up));
      if (isLocal || target.name === node || !target.name) continue;
      uses.push([pathOf(node), owner ? title(owner) : null, title(target), pathOf(target), isCall && isFunction(target), heir ?? null]);
    }
  };
  files.forEach((file) => visit(program.getSourceFile(file)));
}
console.log(JSON.stringify(uses));
