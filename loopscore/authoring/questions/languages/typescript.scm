(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)]) @function
(class_body (method_definition name: (_) @name (#not-eq? @name "constructor")) @function)
(interface_body (method_signature name: (_) @name) @function)
(class_body [(method_signature name: (_) @name) (abstract_method_signature name: (_) @name)] @function)
(public_field_definition name: (_) @name value: [(arrow_function) (function_expression)]) @function
(class_declaration name: (_) @name) @type
(abstract_class_declaration name: (_) @name) @type
(interface_declaration name: (_) @name) @type
(type_alias_declaration name: (_) @name) @type
(enum_declaration name: (_) @name) @type
(internal_module name: (_) @name) @type
(variable_declarator name: (identifier) @name) @value
[(arrow_function) (function_expression) (generator_function) (method_definition) (class) (decorator)] @scope
[(statement_block) (for_statement)] @block
(function_signature name: (_) @declaration)
(method_definition ["get" "set"] name: (_) @doubt @registered)

(export_statement declaration: [
  (_ name: (_) @export)
  (_ (variable_declarator name: (identifier) @export))
  (ambient_declaration (_ name: (_) @export))])
(export_statement (export_clause (export_specifier name: (_) @export @declaration !alias)) !source)
(export_statement "default" declaration: (_ name: (_) @renamed))
(export_statement value: (identifier) @export @renamed)
(export_specifier name: (_) @export @renamed alias: (_) @binding @renamed @alias)
(assignment_expression
  left: (_) @_target
  right: (object (shorthand_property_identifier) @export @declaration)
  (#eq? @_target "module.exports"))
(assignment_expression
  left: (_) @_target
  right: [(identifier) @export @doubt (object (pair value: (identifier) @export @doubt))]
  (#match? @_target "^(module\\.)?exports\\b"))
(assignment_expression
  left: (_) @_target
  right: [(arrow_function) (function_expression) (class) (object [(method_definition) (pair)])] @opaque
  (#match? @_target "^(module\\.)?exports\\b"))
(export_statement declaration: (_ (variable_declarator name: [(object_pattern) (array_pattern)] @opaque)))

(_ name: (type_identifier) @subtype (class_heritage [
  (extends_clause value: [(identifier) @base (member_expression property: (_) @base)])
  (implements_clause [
    (type_identifier) @base
    (nested_type_identifier name: (_) @base)
    (generic_type name: [(type_identifier) @base (nested_type_identifier name: (_) @base)])])]))
(interface_declaration name: (_) @subtype (extends_type_clause [
  (type_identifier) @base
  (nested_type_identifier name: (_) @base)
  (generic_type name: [(type_identifier) @base (nested_type_identifier name: (_) @base)])]))
(class (class_heritage) @doubt)

(call_expression function: [(identifier) @call (member_expression property: (_) @call)])

(import_statement source: (string (_) @module))
(export_statement source: (string (_) @module))
(export_statement "*" @wildcard source: (string (_) @module))
(export_statement (namespace_export (_) @namespace) source: (string (_) @module))
(call_expression function: (import) arguments: (arguments . (string (_) @module)))
(call_expression function: (identifier) @_callee arguments: (arguments . (string (_) @module)) (#eq? @_callee "require"))
(import_statement (import_clause (namespace_import (_) @namespace)) source: (string (_) @module))
(import_statement (import_clause (identifier) @alias) source: (string (_) @module))
(import_require_clause (identifier) @namespace source: (string (_) @module))
(import_statement
  (import_clause (named_imports (import_specifier name: (_) @imported alias: (_)? @alias)))
  source: (string (_) @module))
(export_statement
  (export_clause (export_specifier name: (_) @imported alias: (_)? @alias))
  source: (string (_) @module))
(variable_declarator
  name: [(identifier) @namespace (object_pattern (shorthand_property_identifier_pattern) @imported)]
  value: (call_expression function: (identifier) @_callee arguments: (arguments . (string (_) @module)))
  (#eq? @_callee "require"))

(required_parameter pattern: (identifier) @binding)
(optional_parameter pattern: (identifier) @binding)
(arrow_function parameter: (identifier) @binding)
(type_parameter name: (_) @binding)
(array_pattern (identifier) @binding)
(pair_pattern value: (identifier) @binding)
(for_in_statement left: (identifier) @binding)
(shorthand_property_identifier_pattern) @binding
(pair key: (property_identifier) @binding)
(property_signature name: (_) @binding)
(method_signature name: (_) @binding)
(abstract_method_signature name: (_) @binding)
(public_field_definition name: (_) @binding)
(enum_body [(property_identifier) @binding (enum_assignment name: (_) @binding)])
(object (method_definition name: (_) @binding))

[(comment) (string_fragment) (regex_pattern)] @text

["if" "for" "while" "case" "catch" "&&" "||" (ternary_expression)] @branch
