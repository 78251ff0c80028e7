(* Runs a round for each line of input, and prints by how much Gc.quick_stat rose in it. *)

let serve (round : unit -> unit) : unit =
  let rec next () =
    print_endline "ready";
    match input_line stdin with
    | exception End_of_file -> ()
    | _ ->
        let before = Gc.quick_stat () in
        round ();
        (* So that printing sets off no collection. *)
        Gc.minor ();
        let after = Gc.quick_stat () in
        Printf.printf "%d\n%d\n%d\n%.0f\n%.0f\n"
          (after.minor_collections - before.minor_collections)
          (after.major_collections - before.major_collections)
          (after.compactions - before.compactions)
          (after.minor_words -. before.minor_words)
          (after.promoted_words -. before.promoted_words);
        next ()
  in
  Gc.minor ();
  next ()
