-- The files that agents changed most often. One patch can change several files. Add your own tools to the list.
SELECT path AS file_path, count(*) AS edits, count(DISTINCT run_id) AS runs
FROM tool_io, jsonb_array_elements_text(file_paths) AS paths (path)
WHERE lower(name) IN ('edit', 'multiedit', 'notebookedit', 'write', 'apply_patch', 'patch', 'replace', 'write_file',
                      'create', 'editor', 'editedexistingfile', 'newfilecreated', 'applieddiff')
  AND is_error IS NOT TRUE
GROUP BY 1
ORDER BY edits DESC, 1
LIMIT 20;
