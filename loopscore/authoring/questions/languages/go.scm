(function_declaration name: (_) @name) @function
(method_declaration
  receiver: (parameter_list (parameter_declaration type: [
    (type_identifier) @container
    (generic_type type: (_) @container)
    (pointer_type [(type_identifier) @container (generic_type type: (_) @container)])]))
  name: (_) @name) @function
(method_elem name: (_) @name) @function
(type_spec name: (_) @name) @type
(type_alias name: (_) @name) @type
(var_spec (identifier) @name) @value
(const_spec (identifier) @name) @value
(func_literal) @scope
(type_spec name: (_) @interface type: (interface_type))
(type_spec name: (_) @doubt type: (interface_type (type_elem)))

(call_expression function: [(identifier) @call (selector_expression field: (_) @call)])

(import_spec name: [(package_identifier) @namespace (dot) @wildcard]? path: (_ (_) @module))

(parameter_declaration name: (_) @binding)
(type_parameter_declaration name: (_) @binding)
(field_declaration name: (_) @binding)
(short_var_declaration left: (expression_list (identifier) @binding))
(range_clause left: (expression_list (identifier) @binding))
(keyed_element . (literal_element (identifier) @doubt))

[(comment) (interpreted_string_literal) (raw_string_literal) (rune_literal) (package_clause)] @text

["if" "for" "case" "&&" "||"] @branch
